"""One trial in a fresh process, so that nothing is inherited from the one before."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    side, trial = sys.argv[1].split(".")
    module = importlib.import_module(f"benchmarks.sides.{side}")
    Path("seconds").write_text(repr(getattr(module, trial)(int(sys.argv[2]))))
