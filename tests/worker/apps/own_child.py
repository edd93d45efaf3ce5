import atexit
import os
import subprocess
import sys

from tests.support.harness import signal_test

if "pytest" not in sys.modules:
    child = subprocess.Popen(["sh", "-c", "exit 7"])
    atexit.register(lambda: signal_test("status", f"{os.getpid()} {child.wait()}"))
