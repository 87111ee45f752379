"""The manual's examples run. A YAML block whose first line names a file is saved as that file."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from helpers import cli, study_in

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    """Blocks marked `text` need data or machines of the reader's own."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        if language == "yaml" and (file := re.match(r"# (\S+\.yaml)\n", code)):
            Path(file[1]).write_text(code)
        elif language == "yaml":
            assert study_in(
                tmp_path, code if code.startswith("data:") else "data: {format: omop, path: .}\n" + code
            ).data
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for words in (
                shlex.split(line, comments=True) for line in code.splitlines() if line.startswith("phenoweave")
            ):
                done = cli(*words[1:])
                assert done.returncode == 0, done.stderr


def test_the_references_are_those_of_the_source():
    for name, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        if name.endswith(".md"):
            assert (ROOT / "docs" / name).read_text("utf-8") == text, "run python docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
