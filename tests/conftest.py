import gc
import signal

import pytest

pytest_plugins = [
    "tests.support.databases",
    "tests.support.selection",
    "tests.support.statements",
    "tests.support.warm",
    "tests.support.site",
    "tests.support.released",
    "tests.support.sandbox",
    "tests.support.scrambling",
]

# Started with `&` or nohup, we ignore these, and so would each process that a test sends them to.
# A handler is not passed on. With these, SIGINT still gets pytest's report, and nohup still works.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        interrupts = number == signal.SIGINT
        signal.signal(number, signal.default_int_handler if interrupts else lambda *_: None)

gc.set_threshold(30_000)  # Most of what a test makes is gone by then, and is never searched.


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting imports and builds is here to stay, and need not be searched for garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def no_earlier_warnings():
    """A warning that another test caused would keep this test's from being logged."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tenure._util.logs._logged_at", {})
        yield
