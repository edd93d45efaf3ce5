"""The process that `warm` forks from. It imports libraries, and then serves one socket.

It has one thread, and never sees an app or a database.
"""

import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import pkgutil
import runpy
import socket
import sys
import threading
import time

_LIBRARIES = (
    "aiosqlite",
    "cronsim",
    "fsspec",
    "psycopg",
    "pymysql",
    "sqlalchemy.dialects.mysql",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "sqlalchemy.ext.asyncio",
    "sqlalchemy.orm",
    "sqlite3",
)
_PACKAGES = ("_api", "_attempt", "_cli", "_db", "_features", "_model", "_runs", "_util", "_worker")


def preload(more):
    gc.disable()
    for name in (*_LIBRARIES, *more):
        importlib.import_module(name)
    for name in _PACKAGES:
        package = importlib.import_module(f"tenure.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    # Its first use reads the metadata of every installed package, in search of plugins.
    importlib.import_module("pydantic").create_model("First", field=(int, 0))
    assert threading.active_count() == 1, threading.enumerate()
    gc.freeze()
    gc.enable()


def serve(link):
    """Returns only in a new process, with what it is to be."""
    while True:
        message, streams, _, _ = socket.recv_fds(link, 2**20, 3)
        if not message:
            os._exit(0)
        reader, writer = os.pipe()
        # The process in between exits at once, which hands the new one to the test's process.
        if (between := os.fork()) == 0:
            between = os.getpid()
            if os.fork():
                os._exit(0)
            while os.getppid() == between:
                time.sleep(0.001)
            request = json.loads(message)
            if request["new_session"]:
                os.setsid()
            os.write(writer, b"%d" % os.getpid())
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            for descriptor in (reader, writer, link.detach(), *streams):
                os.close(descriptor)
            return request
        for descriptor in (writer, *streams):
            os.close(descriptor)
        os.waitpid(between, 0)
        link.send(os.read(reader, 32) or b"failed")
        os.close(reader)


def take_over(request):
    """Sets what a new interpreter would have taken from its parent."""
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.orig_argv = request["command"]
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        unbuffered = number > 0 and (old.write_through or sys.orig_argv[1] == "-u")
        binary = open(number, "wb" if number else "rb", 0 if unbuffered else -1, closefd=False)  # noqa: SIM115
        by_line = not unbuffered and (name == "stderr" or binary.isatty())
        new = io.TextIOWrapper(binary, old.encoding, old.errors, "\n", by_line, unbuffered)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def run(first, *rest):
    """Does what Python does with these arguments."""
    if first == "-u":
        run(*rest)
    elif first == "-m":
        sys.argv = list(rest)
        sys.path.insert(0, os.getcwd())
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = ["-c", *rest[1:]]
        sys.path.insert(0, "")
        main = sys.modules["__main__"] = type(sys)("__main__")
        exec(compile(rest[0], "<string>", "exec"), vars(main))
    else:
        sys.argv = [first, *rest]
        sys.path.insert(0, os.path.dirname(os.path.realpath(first)))
        runpy.run_path(os.path.abspath(first), run_name="__main__")


def exit_with(code):
    """As Python does, but for taking every module apart, which would copy all the shared pages."""
    threading._shutdown()
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError, ValueError):  # Python's own exit then reports it.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


if __name__ == "__main__":
    preload(sys.argv[2:])
    request = serve(socket.socket(fileno=int(sys.argv[1])))
    take_over(request)
    try:
        run(*request["command"][1:])
    except SystemExit as ended:
        if not isinstance(ended.code, int):
            raise
        exit_with(ended.code)
    exit_with(0)
