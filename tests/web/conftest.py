import contextlib
import os
import shutil

import pytest

from tests.support.site import PATIENCE
from tests.web.support import Served, by_cookie

# Without these, Chromium does far less: it keeps one renderer for a tab, and draws no address bar.
_COSTLY = (
    "InitialWebUI,PreloadTopChromeWebUI,ProactivelySwapBrowsingInstance,RenderDocument,"
    "SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,WebUIOmniboxPopup"
)
# The flag replaces Playwright's own, which keeps the browser predictable and off the network.
_AS_PLAYWRIGHT = (
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
# A page waits for seconds between refreshes. Here it waits for a tenth of that.
_SOONER = """{
  const later = setTimeout;
  window.setTimeout = (call, ms) => later(call, ms >= 1000 && ms <= 5000 ? ms / 10 : ms);
}"""
FLAGS = ["--disable-gpu", f"--disable-features={_COSTLY},{_AS_PLAYWRIGHT}"]


@pytest.fixture
def serve(site):
    """Serves the app that the site has loaded."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: Served(stack, site.app, **options)


@pytest.fixture
def jobs(sandbox):
    return sandbox.load("incident.py")


@pytest.fixture
def web(jobs):
    """Serves the jobs of an incident from a sandbox."""
    with contextlib.ExitStack() as stack:
        yield Served(stack, jobs.app, rate=None)


@pytest.fixture
def hosted(jobs):
    """Like `web`, with the application's own sign-in, and its own rule: `vip` runs are olga's."""

    def authorize(access):
        vip = access.run is not None and "vip" in access.run.tags and access.action != "read"
        return access.principal.name == "olga" if vip else access.default

    with contextlib.ExitStack() as stack:
        yield Served(stack, jobs.app, rate=None, authenticate=by_cookie, authorize=authorize)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        required = os.environ.get("TENURE_TEST_REQUIRE_ALL", "0") not in ("", "0")
        (pytest.fail if required else pytest.skip)("Install chromium to test the pages.")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def plain_page(browser):
    """With JavaScript turned off."""
    with browser.new_context(java_script_enabled=False) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, or on anything that the page's policy had to block."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.add_init_script(_SOONER)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield page
    assert not faults
