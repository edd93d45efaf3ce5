import ctypes
import decimal
import faulthandler
import gc
import io
import locale
import logging
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
import warnings

from tests.support.harness import HERE, app, signal_test

decimal.getcontext()  # Once the app has used it, every run is given the same object.


def enter_a_folder_that_goes():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)


def set_time_zone():
    os.environ["TZ"] = "XYZ-5"
    time.tzset()


def use_another_temporary_folder():
    tempfile.tempdir = str(HERE)


def redirect_descriptors():
    with open(os.devnull, "r+") as nothing:
        os.dup2(nothing.fileno(), 1)
        os.close(2)


def block_a_signal_that_then_comes():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    signal.raise_signal(signal.SIGUSR1)


def limit_files(*, hard):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200 if hard else most))


RESTORED = {
    "folder": enter_a_folder_that_goes,
    "new variable": lambda: os.environ.update(TENANT="ana"),
    "no variables": os.environ.clear,
    "putenv": lambda: os.putenv("TENANT", "ana"),
    "environ replaced": lambda: setattr(os, "environ", {}),
    "time zone": set_time_zone,
    "umask": lambda: os.umask(0o777),
    "handler": lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
    "mask": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]),
    "alarm": lambda: signal.alarm(3000),
    "cpu timer": lambda: signal.setitimer(signal.ITIMER_PROF, 3000),
    "soft limit": lambda: limit_files(hard=False),
    "stdout": lambda: setattr(sys, "stdout", io.StringIO()),
    "encoding": lambda: sys.stdout.reconfigure(encoding="ascii", line_buffering=False),
    "descriptors": redirect_descriptors,
    "import path": lambda: sys.path.insert(0, "/nowhere"),
    "locale": lambda: locale.setlocale(locale.LC_ALL, "C"),
    "log handler": lambda: logging.getLogger().addHandler(logging.NullHandler()),
    "logging off": logging.disable,
    "warnings": lambda: warnings.simplefilter("error"),
    "socket timeout": lambda: socket.setdefaulttimeout(3),
    "recursion": lambda: sys.setrecursionlimit(5000),
    "collector": gc.disable,
    "decimals": lambda: setattr(decimal.getcontext(), "prec", 2),
    "seed": lambda: random.seed(1),
    "temporary folder": use_another_temporary_folder,
}
MAY_BE_FOR_GOOD = {
    "hard limit": lambda: limit_files(hard=True),
    "priority": lambda: os.nice(1),
    "stdout closed": lambda: sys.stdout.close(),
    "stdout wrapped": lambda: setattr(sys, "stdout", io.TextIOWrapper(sys.stdout.buffer)),
    "stdout detached": lambda: setattr(sys, "stdout", io.TextIOWrapper(sys.stdout.detach())),
    "pending signal": block_a_signal_that_then_comes,
}


@app.job
async def change(ctx, what: str):
    (RESTORED | MAY_BE_FOR_GOOD)[what]()


@app.job
async def look(ctx):
    umask = os.umask(0)
    os.umask(umask)
    handlers = logging.getLogger().handlers
    state = {
        "folder": os.getcwd(),
        "variables": sorted(os.environ.items()),
        "inherited": sorted(subprocess.check_output(["/usr/bin/env", "-0"]).split(b"\0")),
        "zone": time.tzname,
        "umask": umask,
        "handler": callable(signal.getsignal(signal.SIGTERM)),
        "mask": signal.pthread_sigmask(signal.SIG_BLOCK, ()),
        "timers": [signal.getitimer(each) for each in (signal.ITIMER_REAL, signal.ITIMER_PROF)],
        "limit": resource.getrlimit(resource.RLIMIT_NOFILE),
        "priority": os.nice(0),
        "stdout": (sys.stdout is sys.__stdout__, sys.stdout.closed, sys.stdout.encoding),
        "descriptors": [os.fstat(number).st_ino for number in (1, 2)],
        "path": sys.path,
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.NullHandler in map(type, handlers), logging.root.manager.disable),
        "warnings": [each for each in warnings.filters if each[0] == "error"],
        "timeout": socket.getdefaulttimeout(),
        "interpreter": (sys.getrecursionlimit(), gc.isenabled(), decimal.getcontext().prec),
        "seeded": random.random() == random.Random(1).random(),
        "temporary": tempfile.gettempdir(),
    }
    return os.getpid(), {name: repr(value) for name, value in state.items()}


@app.job
def arms_timers(ctx):
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    faulthandler.dump_traceback_later(0.5, exit=True)
    return os.getpid()


@app.job
def naps(ctx):
    time.sleep(0.8)
    return os.getpid()


@app.job
def imports_late(ctx):
    seen = os.environ.get("TENANT")
    os.environ["TENANT"] = "ana"
    sys.path.append(str(HERE))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import late_settings  # noqa: F401
    filters = [each[2].__name__ for each in warnings.filters if each[2] is FutureWarning]
    handler = signal.getsignal(signal.SIGUSR1)
    return os.getpid(), seen, os.environ.get("API_KEY"), handler, filters


def speak():
    print("from Python")
    ctypes.CDLL(None).puts(b"from C")
    signal_test("spoke")
    time.sleep(3600)


@app.job
def speaks_alone(ctx):
    speak()


@app.job(isolate=False)
def speaks_in_company(ctx):
    speak()
