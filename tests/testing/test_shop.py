import shutil
import sys

import pytest

from tests.support import warm
from tests.support.shell import ROOT


@pytest.mark.slow
def test_the_shops_own_tests_pass_with_only_the_installed_plugin(tmp_path):
    folder = shutil.copytree(ROOT / "examples/shop", tmp_path / "shop")
    done = warm.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, "5 passed" in done.stdout) == (0, True), done.stdout
    assert not list(folder.glob("*.db"))
