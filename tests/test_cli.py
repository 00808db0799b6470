"""The `pykeen-transa` command."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import run_python
from pykeen.datasets import Nations
from pykeen.datasets.nations import NATIONS_TRAIN_PATH

from pykeen_transa import TrainedTransA, fit, load
from pykeen_transa.cli import as_options, main
from pykeen_transa.training import configs

MODEL = Path(__file__).parent / "data" / "model-v1"


def run(*arguments, code=0, text=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=text, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(*arguments, code=0):
    return json.loads(run(*arguments, "--format", "json", code=code).stdout)


def test_help_imports_nothing_heavy():
    code = "import sys\nfrom pykeen_transa.cli import main\nmain(standalone_mode=False)\nprint(*sys.modules)"
    *text, imported = run_python(code, "predict", "--help").splitlines()
    assert any("--candidates" in line for line in text)
    assert not set(imported.split()) & {"torch", "pandas", "numpy", "pykeen", "flask"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--types", "--no-types"], "--types or --no-types, but not both"),
        (["--truth-column", "ok", "--no-truth-column"], "--truth-column or --no-truth-column, but not both"),
        (["--columns", "0,1,2"], "counted from 1"),
        (["--truth-column", "0"], "counted from 1"),
    ],
)
def test_reading_options_that_make_no_sense(options, message):
    assert message in run("classify", MODEL, "-", *options, code=2).stderr


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A model of Nations with names, the command that trained it, and what that printed."""
    folder = tmp_path_factory.mktemp("fitted")
    (folder / "names.csv").write_text("id,name\nusa,United States\nuk,Britain\n")
    command = ["fit", NATIONS_TRAIN_PATH, "-o", folder / "model", "--epochs", 2, "--embedding-dim", 8]
    return folder / "model", command, run(*command, "--names", folder / "names.csv").stdout


def test_fit_then_evaluate(fitted):
    model, command, _ = fitted
    test = load(model).report["test"]
    tables = as_json("evaluate", model)
    assert {row["by"] for row in tables} == {"overall", "category", "relation"}
    overall = next(row for row in tables if row["side"] == "both")
    assert (overall["mrr"], overall["popularity_mrr"]) == (test["mrr"], test["popularity_mrr"])
    assert as_json("evaluate", model, "--classification")[0]["triples"] == 2 * test["triples"]
    assert "or set --overwrite" in run(*command, code=1).stderr


def test_metrics_fit_a_screen_and_stand_beside_popularity(fitted):
    model, _, printed = fitted
    report = load(model).report
    for text in (printed, run("evaluate", model).stdout):
        assert f"{report['test']['mrr']:.3f} ({report['test']['popularity_mrr']:.3f})" in text
        assert f"does not beat popularity's for: {report['behind_popularity'][0]}" in text
        assert len(text.splitlines()) <= 24
        assert max(map(len, text.splitlines())) <= 110
    everything = run("evaluate", model, "--all").stdout
    assert all(word in everything for word in ("N-N", "raw MRR", *load(model).evaluate()["relation"]))
    assert set(report["behind_popularity"]) <= set(
        everything.partition("does not beat")[2].replace(",", " ")[:-2].split()
    )
    assert len(run("evaluate", model, "--classification").stdout.splitlines()) == 14


def test_names_are_taken_and_shown(fitted):
    model, query = fitted[0], ["--head", "United States", "--relation", "ngo", "--include-known", "-k", 99]
    assert {(row["head"], row["head_name"]) for row in as_json("predict", model, *query)} == {("usa", "United States")}
    table = run("predict", model, *query).stdout
    assert "Britain" in table
    assert "usa" not in table


def test_explain_leads_with_the_reasons(fitted):
    model, triple = fitted[0], ["--head", "usa", "--relation", "embassy", "--tail", "Britain"]
    reasons = load(model).evidence("usa", "embassy", "uk")
    assert "dimensions" not in run("explain", model, *triple).stdout
    text = " ".join(run("explain", model, *triple, "--dimensions").stdout.split())
    assert text.startswith(f"United States -[embassy]-> Britain: probability {reasons['probability'][0]:.3g}")
    places = [text.index(reason) for reason in reasons["reason"]]
    assert sorted(places) == places
    assert places[-1] < text.index("5 of the 8 dimensions")
    rows = as_json("explain", model, *triple)
    assert [row["kind"] for row in rows] == [*reasons["kind"], *["dimension"] * 8]
    assert list(map(tuple, rows[0]["triples"])) == reasons["triples"][0]
    assert len(list(csv.reader(io.StringIO(run("explain", model, *triple, "--format", "csv").stdout)))) == len(rows) + 1


def test_discover_similar_and_classify_equal_their_python_twins(fitted):
    model, trained = fitted[0], load(fitted[0])
    found = json.loads(run("discover", model, "--tails", "-", "-k", 3, "--format", "json", text="Britain\ncuba").stdout)
    assert found == trained.discover(tails=["uk", "cuba"], k=3).to_dict("records")
    assert "Give --head or --heads" in run("discover", model, "--head", "uk", "--heads", "-", text="uk", code=1).stderr
    nearest = trained.similar("usa", 2, relation="ngo").to_dict("records")
    assert as_json("similar", model, "usa", "--relation", "ngo", "-k", 2) == nearest
    result = run("classify", model, NATIONS_TRAIN_PATH, "--true-share", 0.1, "--format", "json")
    assert f"trained on {len(trained.splits.training):,} of these rows" in result.stderr
    assert json.loads(result.stdout)[0]["probability"] == trained.classify(NATIONS_TRAIN_PATH, 0.1)["probability"][0]


def test_discover_may_be_exact(monkeypatch):
    asked, discover = [], TrainedTransA.discover
    monkeypatch.setattr(TrainedTransA, "discover", lambda self, **given: asked.append(given) or discover(self, **given))
    assert as_json("discover", MODEL, "-k", 2, "--exact") == as_json("discover", MODEL, "-k", 2)
    assert [given["exact"] for given in asked] == [True, False]


def test_a_true_false_column_from_standard_input_and_the_advice_that_leads_there(tmp_path):
    true = Nations().training.triples.tolist()
    false = [row for row in ([tail, relation, head] for head, relation, tail in true) if row not in true]
    lines = [f"{h},{t},{r},{label}" for rows, label in ((true, 1), (false, 0)) for h, r, t in rows]
    text = "\n".join(["source,target,relation,label", *lines])
    command = ["fit", "-", "-o", tmp_path / "model", "--epochs", 1, "--embedding-dim", 4, "--no-evidence"]
    assert "--truth-column label" in run(*command, text=text, code=1).stderr

    notices = run(*command, "--truth-column", "label", text=text).stderr
    assert all(part in notices for part in ("standard input", f"{len(false):,}", "source", true[0][1]))
    splits = load(tmp_path / "model").splits
    assert len(splits.known) == len(true)
    assert load(tmp_path / "model").reranker is None
    held_out = splits.labels.decode(splits.false_testing).to_numpy().tolist()
    assert len(held_out) > 50
    assert all(row in false for row in held_out)

    stored = as_json("evaluate", tmp_path / "model", "--classification")[0]
    assert stored["triples"] == len(splits.testing) + len(held_out)
    result = run("evaluate", tmp_path / "model", "-", "--classification", "--truth-column", 4, text=text)
    assert f"Left out {len(splits.training)} of the {len(true)} triples" in result.stderr
    assert "Only one file" in run("evaluate", tmp_path / "model", "-", "--negatives", "-", code=2).stderr


@pytest.mark.parametrize("command", [["classify"], ["evaluate", "--include-trained"], ["predict", "--queries"]])
def test_each_command_says_what_it_read(command):
    text = "NA\tis_inverse\t?\n" if command[0] == "predict" else "NA\tis_inverse\t7\n"
    notices = run(command[0], MODEL, *command[1:], "-", text=text).stderr
    assert all(part in notices for part in ("standard input", "is_inverse"))


@pytest.mark.parametrize(
    ("advice", "option"),
    [
        ("`columns=[0, 2, 1]`", "--columns 1,3,2"),
        ("`columns=['Drug name', 'b', 'c']`", "--columns 'Drug name,b,c'"),
        ("`header=True` or `header=False`", "--header or --no-header"),
        ("`delimiter='|'`", "--delimiter '|'"),
        ("`truth_column=3` or `truth_column=False`", "--truth-column 4 or --no-truth-column"),
        ("`where='year > 2000 and tail'`", "--where 'year > 2000 and tail'"),
        ("`relation_name`", "--relation-name"),
        ("`sheet=no Python`, `other`", "`sheet=no Python`, `other`"),
    ],
)
def test_advice_is_spelt_as_options(advice, option):
    assert as_options(f"Set {advice}.") == f"Set {option}."


def test_a_device_that_is_missing_is_named():
    assert "CUDA device" in run("export", MODEL, "entities", "--device", "cuda:99", code=1).stderr


def test_predict_equals_its_python_twin(tmp_path):
    (tmp_path / "candidates").write_text("007\n7\nNA\n")
    query = ["--head", "北京", "--relation", "is_inverse", "-k", 2, "--candidates", tmp_path / "candidates"]
    expected = load(MODEL).predict("北京", "is_inverse", k=2, candidates=["007", "7", "NA"])
    assert len(expected) == 2
    assert as_json("predict", MODEL, *query) == expected.to_dict("records")
    assert [line.split()[2] for line in run("predict", MODEL, *query).stdout.splitlines()[2:]] == list(expected["tail"])


def test_an_unknown_label_gets_one_line():
    result = run("predict", MODEL, "--head", "cafe", "--relation", "is_inverse", code=1)
    assert result.stderr == "Error: Unknown entity 'cafe'. Closest: 'café'.\n"


@pytest.mark.parametrize(
    ("command", "tail"), [(["predict", MODEL, "-k", 1, "--queries"], "?"), (["classify", MODEL], "7")]
)
def test_the_other_rows_of_a_file_are_still_answered(tmp_path, command, tail):
    (tmp_path / "rows.csv").write_text(f"cafe,is_inverse,{tail}\nNA,is_inverse,{tail}\n")
    bad, good = as_json(*command, tmp_path / "rows.csv", code=1)
    assert (bad["score"], good["problem"]) == (None, None)
    assert good["score"] < 0
    assert run(*command, tmp_path / "rows.csv", code=1).stderr.endswith("Unknown entity 'cafe'. Closest: 'café'.\n")


def test_csv_keeps_formulas_as_text():
    rows = list(csv.reader(io.StringIO(run("export", MODEL, "entities").stdout)))
    assert {"'=1+1", "007", "7", "NA", '5" disk'} <= {row[0] for row in rows}
    assert float(rows[1][1]) == pytest.approx(load(MODEL).entity_embeddings().iloc[0, 0])
    assert as_json("export", MODEL, "matrices")[0].keys() == {"relation", "inverse", "row", *"0123"}


def test_a_carriage_return_in_a_label_starts_no_row(tmp_path):
    rows = [["a\r=1+1", "r", "b"], ["b", "r", "c"]]
    fit(rows, tmp_path, epochs=1, progress=False)
    text = run("export", tmp_path, "entities").stdout_bytes.decode()
    assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == ["entity", "a\r=1+1", "b", "c"]


def test_explain(tmp_path):
    assert len(as_json("explain", MODEL, "--relation", "is_inverse", "--plot", tmp_path / "w.png")) == 4
    assert (tmp_path / "w.png").read_bytes().startswith(b"\x89PNG")
    assert "weight_difference" in run("explain", MODEL).stdout
    assert "whole triple" in run("explain", MODEL, "--head", "7", code=1).stderr


def test_reproduce(tmp_path, monkeypatch):
    nations, folder = Nations(), tmp_path / "toy"
    folder.mkdir()
    parts = {"train": nations.training.triples, "valid": nations.validation.triples}
    parts["test"] = [*nations.testing.triples, ["mars", "ngo", "usa"]]
    parts |= {f"{name}_negatives": [[h, r, h] for h, r, _ in parts[name]] for name in ("valid", "test")}
    for name, rows in parts.items():
        (folder / f"{name}.tsv.gz").write_bytes(gzip.compress("\n".join(map("\t".join, rows)).encode()))
    for name, task, options in (("ranks", "ranking", {"dataset": "Nations"}), ("verdicts", "classification", {})):
        experiment = {"metadata": {"data": "toy", "tasks": [task]}, "pipeline": {"epochs": 1, **options}}
        (tmp_path / f"{name}.json").write_text(json.dumps(experiment))
    monkeypatch.setattr(configs, "CONFIGS", tmp_path)

    ranks = as_json("reproduce", "ranks", "--data", tmp_path)
    assert (ranks["triples"], as_json("reproduce", "ranks")["triples"]) == (202, 201)
    assert 1 / ranks["mean_rank"] < ranks["mrr"] < ranks["hits_at_10"] <= 1
    verdicts = as_json("reproduce", "verdicts", "--data", folder)
    assert (verdicts["classified"], verdicts["classified_unseen"]) == (404, 2)
    assert 0 < verdicts["accuracy"] != verdicts["accuracy_seen"]
    assert "Set --data" in run("reproduce", "verdicts", code=1).stderr
    assert "Choose from: ranks, ranks-published, ranks-defaults, verdicts" in run("reproduce", "wn19", code=1).stderr
