"""The outside world of the other files. `signals("did")` tells a test what was done to it."""

from tests.support.harness import HERE, signal_test

RENAMED = {}


def does(what):
    """A function for a step, a `once` or an effect."""

    def do(*key):
        signal_test("did", what)
        return what

    return do


def is_on(flag):
    return (HERE / flag).exists()


def fails_until(flag, what, error):
    def do(*key):
        if not is_on(flag):
            signal_test("failed", what)
            raise error
        return does(what)()

    return do
