"""A program: its fork server gets the named signal in the last moment before it exits."""

import os
import signal
import sys

from tenure._worker.processes.fork_server import ForkServer

really_exit = os._exit


def exit_after_a_signal(code):
    signal.raise_signal(signal.Signals[sys.argv[1]])
    print("exiting with", code, flush=True)
    really_exit(code)


os._exit = exit_after_a_signal
ForkServer(fork=True).close()
