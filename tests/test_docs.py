"""The manual builds, and its examples run."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from pykeen.datasets.umls import UMLS_TRAIN_PATH

from pykeen_transa.cli import main
from pykeen_transa.training import settings

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choose = settings.choose
    monkeypatch.setattr(settings, "choose", lambda splits: settings.override(choose(splits), 8, 1, None))
    if page.name != "README.md":
        shutil.copy(UMLS_TRAIN_PATH, "graph.tsv")
    names = {}
    for kind, code in EXAMPLE.findall(page.read_text()):
        if kind == "python":
            exec(code, names)
        for line in code.splitlines() if kind == "console" else ():
            _, program, *arguments = shlex.split(line)
            if program == "python":
                exec(arguments[1], {})
            else:
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
                assert result.stdout


def test_sphinx_has_no_warnings(tmp_path):
    # Not in this process: autodoc replaces the defaults in our signatures, which PyKEEN reads.
    subprocess.run([sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path], check=True)
