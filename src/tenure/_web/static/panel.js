// Keeps a page live by fetching it again and changing only what differs, so that focus, open
// forms and typed text stay. Polling works behind any proxy, and under WSGI.
"use strict";

const main = document.getElementById("main");
const toggle = document.getElementById("live");
const stale = document.getElementById("stale");

// Not `node.id`: on a form, that is the form's input of that name, if it has one.
const attribute = (node, name) => node.getAttribute?.(name) ?? "";

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (attribute(old, "name") === "request_id") return; // Two clicks must send the same one.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Copying `selected` would change an untouched choice while the person looks at it.
    if (name === "open" || name === "selected" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // Remove the nodes that have gone first, so that no other has to move, which would drop its focus.
  const staying = new Set([...fresh.children].map((child) => attribute(child, "id")));
  const byId = new Map();
  for (const child of [...old.children]) {
    const id = attribute(child, "id");
    if (id && staying.has(id)) byId.set(id, child);
    else if (id && hasInput(child)) child.classList.add("outdated"); // Keep what was typed.
    else if (id) child.remove();
  }
  let next = old.firstChild;
  // Moves on to `last`, and removes the nodes without an id on the way.
  const passTo = (last) => {
    while (next && next !== last) {
      const passed = next;
      next = next.nextSibling;
      if (!attribute(passed, "id")) passed.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const id = attribute(child, "id");
    while (next && attribute(next, "id") && !staying.has(attribute(next, "id"))) next = next.nextSibling;
    const match = id ? byId.get(id) : next;
    if (!match || (!id && (match.nodeName !== child.nodeName || attribute(match, "id")))) {
      old.insertBefore(child, next);
      continue;
    }
    if (!next || next.compareDocumentPosition(match) & Node.DOCUMENT_POSITION_PRECEDING) {
      old.insertBefore(match, next);
    } else {
      passTo(match);
      next = match.nextSibling;
    }
    morph(match, child);
  }
  passTo(null);
}

// Whether someone has typed or ticked anything in it.
function hasInput(node) {
  return [...node.querySelectorAll("input, textarea")].some(
    (field) => field.checked !== field.defaultChecked || (field.type !== "checkbox" && field.value !== field.defaultValue),
  );
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  const shutOut = response.redirected || [401, 403, 404].includes(response.status);
  if (shutOut && !hasInput(main)) return location.reload();
  if (shutOut || !response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  morph(main, page.getElementById("main"));
}

async function keepLive() {
  toggle.hidden = false;
  toggle.onclick = () => {
    toggle.setAttribute("aria-pressed", toggle.getAttribute("aria-pressed") !== "true");
  };
  for (let seconds; (seconds = Number(main.dataset.refresh)); ) {
    await new Promise((wake) => setTimeout(wake, (stale.hidden ? seconds : 5) * 1000));
    if (document.hidden || toggle.getAttribute("aria-pressed") !== "true") continue;
    stale.hidden = await refresh().then(() => true, () => false);
  }
  toggle.hidden = true;
}

// The server takes a form only once anyway. This keeps its first answer from being thrown away.
let sentAt = -Infinity;
addEventListener("pageshow", () => (sentAt = -Infinity));
addEventListener("submit", (event) => {
  if (attribute(event.target, "method") !== "post") return;
  if (event.timeStamp - sentAt < 2000) event.preventDefault();
  else sentAt = event.timeStamp;
});

addEventListener("change", ({ target }) => {
  if (target.id !== "tick-all") return;
  for (const box of main.querySelectorAll("[name=run]")) box.checked = target.checked;
});
// Without scripts, that box names the page's runs. Here the ticks do, as a refresh may add rows.
addEventListener("formdata", ({ formData }) => formData.delete("every"), true);

document.documentElement.classList.add("scripted");
document.querySelector("#goes-on form")?.requestSubmit();
if (Number(main.dataset.refresh)) keepLive();
