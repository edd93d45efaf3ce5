// Keeps a page live by fetching it again and changing only what differs, so that focus, open
// forms and typed text stay. Polling works behind any proxy, and under WSGI.
"use strict";

const main = document.getElementById("main");
const toggle = document.getElementById("live");
const stale = document.getElementById("stale");

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const fits = (node) => node.nodeName === child.nodeName && node.id === child.id;
    let match = next;
    while (child.id && match && !fits(match)) match = match.nextSibling;
    if (match && fits(match)) {
      while (next !== match) next = discard(next);
      morph(match, child);
      next = match.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) next = discard(next);
}

function discard(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  if (response.redirected || [401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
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

if (Number(main.dataset.refresh)) keepLive();
