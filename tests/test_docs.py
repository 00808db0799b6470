"""The manual builds, its examples run and print what it shows, and the files that it names exist."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from pykeen.datasets.umls import UMLS_TRAIN_PATH

from pykeen_transa import fit
from pykeen_transa.cli import main
from pykeen_transa.training import settings

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
#: A command, and the output that is shown below it.
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


@pytest.fixture(scope="module", autouse=True)
def short_training():
    """Train for one epoch. So an output that the manual shows cannot depend on the numbers that a CPU learns."""
    choose = settings.choose
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "choose", lambda splits: settings.override(choose(splits), 8, 1, None))
        yield


@pytest.fixture(scope="module")
def umls_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("umls") / "model"
    fit(UMLS_TRAIN_PATH, folder, progress=False)
    return folder


def run_command(command, shown):
    program, *arguments = shlex.split(command)
    if program == "python":
        exec(arguments[1], {})
        return
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    assert result.stdout
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown or "...", result.stdout, flags), f"{command}\n{result.stdout}"


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda x: x.name)
def test_examples(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    if page != README:
        shutil.copy(UMLS_TRAIN_PATH, "graph.tsv")
    if "$ pykeen-transa" in text and "$ pykeen-transa fit" not in text:
        shutil.copytree(request.getfixturevalue("umls_model"), "model")
    for kind, code in EXAMPLE.findall(text):
        if kind == "python":
            exec(code, names)
        else:
            for command, shown in COMMAND.findall(code):
                run_command(command, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_files_exist(page):
    paths = re.findall(r"\b(?:[a-z_]+/)+[a-z_]+\.(?:py|md|png)\b", page.read_text())
    missing = {path for path in paths if not any((base / path).exists() for base in (ROOT, ROOT / "src/pykeen_transa"))}
    assert not missing


def test_readme_links_to_existing_headings():
    # Sphinx checks the other pages' links.
    links = re.findall(r"\]\((docs/\w+\.md)#([\w-]+)\)", README.read_text())
    assert links
    for page, anchor in links:
        headings = re.findall(r"^#+ (.*)", (ROOT / page).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_sphinx_has_no_warnings(tmp_path):
    # Not in this process: autodoc replaces the defaults in our signatures, which PyKEEN reads.
    subprocess.run([sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path], check=True)
