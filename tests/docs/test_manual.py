"""The manual's examples run, and its links lead somewhere. tests/django runs Django's page."""

import os
import re
import sys

import pytest

from tests.support import warm
from tests.support.shell import ROOT

PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])]


def blocks(page, language):
    pattern = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def run(command, folder, **options):
    environment = {name: value for name, value in os.environ.items() if "TENURE" not in name}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = warm.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=90, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.stem != "django"],
    ids=lambda page: page.stem,
)
def test_a_pages_python_runs_as_one_program(page, tmp_path):
    program = "\n\n".join(blocks(page, "python"))
    if "pydantic_ai" in program:
        pytest.importorskip("pydantic_ai")
    (tmp_path / "page.py").write_text(program)
    runner = ["-m", "pytest"] if "\ndef test_" in program else []
    run([sys.executable, *runner, "page.py"], tmp_path)


def test_the_readmes_first_job_completes(tmp_path):
    (tmp_path / "jobs.py").write_text(blocks(PAGES[0], "python")[0])
    lines = "".join(blocks(PAGES[0], "sh")).splitlines()
    command = next(line for line in lines if line.startswith("tenure -A jobs.py run"))
    assert '"squared": 10000' in run(command, tmp_path, shell=True)


def test_the_tutorials_release_completes_after_its_signal(tmp_path):
    (tmp_path / "jobs.py").write_text("\n\n".join(blocks(PAGES[0], "python")))
    commands = next(block for block in blocks(PAGES[0], "sh") if "tenure signal" in block)
    printed = run(["sh", "-ec", f"exec 2>&1\n{commands}"], tmp_path)
    assert "of release is waiting.\n" in printed
    assert re.search(r"status +waiting", printed)
    assert printed.endswith('"Released 1000 squares."\n')


def test_the_readmes_table_links_every_page():
    table = PAGES[0].read_text().partition("## The manual")[2]
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in table] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_architecture_names_only_files_that_exist():
    source = ROOT / "src/tenure"
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20

    assert [name for name in named if not (source / name).exists()] == []
