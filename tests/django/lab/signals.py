"""Talking to the test, through files in the project's folder."""

import pathlib
import time


def signal_test(name, text=""):
    with open(name, "a") as file:
        file.write(f"{text}\n")


def signals(name):
    path = pathlib.Path(name)
    return path.read_text().splitlines() if path.exists() else []


def wait_for_test(name):
    while not pathlib.Path(name).exists():
        time.sleep(0.01)
