"""The manual's examples run, and its links lead somewhere. tests/django runs Django's page."""

import os
import re
import sys

import pytest

from tests.support import warm
from tests.support.shell import ROOT

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])]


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


def follow(page, marker, folder):
    """Saves the page's Python as jobs.py, and runs the shell block that holds `marker`."""
    (folder / "jobs.py").write_text("\n\n".join(blocks(page, "python")))
    commands = next(block for block in blocks(page, "sh") if marker in block)
    return run(["sh", "-ec", f"exec 2>&1\n{commands}"], folder)


def test_the_readmes_first_job_completes(tmp_path):
    assert follow(README, "run greet", tmp_path).endswith('"Hello, Ada!"\n')


@pytest.mark.slow
def test_the_readmes_crash_repeats_at_most_one_step(tmp_path):
    printed = follow(README, "kill -9", tmp_path)
    assert printed.count("Squaring") in (10, 11)
    assert printed.endswith("\n285\n")


def test_the_tutorials_batches_complete(tmp_path):
    assert '"squared": 10000' in follow(TUTORIAL, "run squares", tmp_path)


@pytest.mark.slow
def test_the_tutorials_release_completes_after_its_signal(tmp_path):
    printed = follow(TUTORIAL, "tenure signal", tmp_path)
    assert "of release is waiting.\n" in printed
    assert re.search(r"status +waiting", printed)
    assert printed.endswith('"Released 1000 squares."\n')


def test_the_readmes_table_links_every_page():
    table = README.read_text().partition("## The manual")[2]
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in table] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_architecture_names_only_files_that_exist():
    source = ROOT / "src/tenure"
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20

    assert [
        name for name in named if not ((source / name).exists() or (ROOT / name).exists())
    ] == []
