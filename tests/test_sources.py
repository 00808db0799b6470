"""Several files, datasets, networkx graphs and RDF, from `fit` to the answers and back in by `update`."""

import io

import networkx as nx
import openpyxl
import pytest
import torch
from pykeen.datasets import Nations
from test_cli import as_json, run
from test_fit import club_rows, fit

from pykeen_transa import UnknownLabelError, load, read_triples

ROWS = club_rows(5, 300)
EX = "http://example.org/"
TURTLE = f"""@prefix ex: <{EX}> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
ex:p0 rdfs:label "Alice"@en, "Alicia"@es ; rdfs:comment "A cryptographer" .
ex:knows rdfs:label "is friends with" .
""" + "".join(f"ex:p{i} ex:knows ex:p{(i + 1) % 9} ; ex:likes ex:p{(i + 4) % 9} .\n" for i in range(9))


def triples_of(model):
    return sorted(model.labels.decode(model.splits.known).itertuples(index=False, name=None))


def test_several_files_are_one_graph(tmp_path):
    (tmp_path / "a.tsv").write_text("\n".join(map("\t".join, ROWS[:200])))
    (tmp_path / "b.csv").write_text("object,predicate,subject\n" + "\n".join(",".join(row[::-1]) for row in ROWS[200:]))
    (tmp_path / "entities.csv").write_text("id,name\n0 0,Ada\n")
    (tmp_path / "relations.csv").write_text("id,name\nr0,knows\n")
    files, names = [tmp_path / "a.tsv", tmp_path / "b.csv"], [tmp_path / "entities.csv", tmp_path / "relations.csv"]
    assert triples_of(fit(tmp_path.glob("?.?sv"), epochs=1, names=[])) == sorted(ROWS)
    options = ["--names", names[0], "--names", names[1], "--epochs", 1, "--no-evidence"]
    run("fit", *files, "-o", tmp_path / "model", *options)
    assert triples_of(load(tmp_path / "model")) == sorted(ROWS)
    assert load(tmp_path / "model").predict("Ada", "knows").loc[0, ["head", "relation"]].tolist() == ["0 0", "r0"]


def test_a_dataset_keeps_its_splits_unless_all_is_to_be_trained_on():
    dataset = Nations()
    splits = fit(dataset, epochs=1).splits
    assert torch.equal(splits.validation, dataset.validation.mapped_triples)
    assert torch.equal(splits.testing, dataset.testing.mapped_triples)
    assert len(splits.training) == dataset.training.num_triples
    assert len(fit(dataset, testing=dataset.testing.triples[:20], epochs=1).splits.testing) == 20
    assert len(fit(dataset, hold_out=False, epochs=1).splits.training) == len(splits.known)


def test_a_networkx_graph_brings_its_relations_names_and_types():
    graph = nx.MultiDiGraph([(head, tail, {"relation": relation}) for head, relation, tail in ROWS])
    nx.set_node_attributes(graph, {node: {"type": f"club {node[0]}", "name": f"No. {node}"} for node in graph})
    model = fit(graph, epochs=1)
    assert triples_of(model) == sorted(ROWS)
    assert set(model.similar("No. 2 2", 99)["name"].str[:5]) == {"No. 2"}


@pytest.fixture(scope="module")
def rdf_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rdf")
    (folder / "graph.ttl").write_text(TURTLE)
    fit(folder / "graph.ttl", folder / "model", epochs=1)
    return folder / "model"


def test_rdf_labels_and_prefixes_work_in_queries_and_answers(rdf_model):
    model = load(rdf_model)
    assert model.labels.descriptions == {f"{EX}p0": "A cryptographer"}
    answers = model.predict(f"{EX}p0", f"{EX}knows")
    for query in (("ex:p0", "ex:knows"), ("alice", "is friends with"), (f"<{EX}p0>", f"<{EX}knows>")):
        assert model.predict(*query).equals(answers)
        assert model.predict_many([(*query, "?")])["tail"].tolist() == answers["tail"].tolist()
    assert answers.loc[0, ["head", "head_name", "relation_name"]].tolist() == [f"{EX}p0", "Alice", "is friends with"]
    assert answers["tail_name"].tolist() == answers["tail"].str.replace(EX, "ex:").tolist()
    assert EX not in run("discover", rdf_model, "--relation", "ex:likes", "--heads", "-", text="ex:p1\nAlice").stdout
    with pytest.raises(UnknownLabelError, match=r"Closest: 'ex:p"):
        model.similar("ex:p99")
    updated = model.update([("ex:new", "ex:likes", "Alice")], progress=False)
    assert (f"{EX}new", f"{EX}likes", f"{EX}p0") in triples_of(updated)


def test_answers_as_turtle(rdf_model, tmp_path):
    expected = [[row[role] for role in ("head", "relation", "tail")] for row in as_json("discover", rdf_model, "-k", 5)]
    (tmp_path / "found.ttl").write_bytes(run("discover", rdf_model, "-k", 5, "--format", "ttl").stdout_bytes)
    assert sorted(read_triples(tmp_path / "found.ttl").triples.tolist()) == sorted(expected)

    fit(ROWS, tmp_path / "plain", epochs=1)
    command = ["predict", tmp_path / "plain", "--queries", "-", "-k", 1, "--format", "ttl"]
    assert f"--base {EX}" in run(*command, text="0 0,r0,?", code=1).stderr
    lines = run(*command, "--base", EX, text="0 0,r0,?\nnobody,r0,?", code=1).stdout.splitlines()
    assert [line.split()[1] for line in lines] == [":", ":r0"]


def test_a_review_sheet_adds_the_accepted_answers(rdf_model, tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(run("discover", rdf_model, "-k", 3, "--format", "xlsx").stdout_bytes))
    rows = list(book.active.iter_rows(min_row=2))
    rows[0][-1].value, rows[1][-1].value = "accept", "reject"
    book.save(tmp_path / "review.xlsx")
    run("update", rdf_model, tmp_path / "review.xlsx", "-o", tmp_path / "new")
    added = set(triples_of(load(tmp_path / "new"))) - set(triples_of(load(rdf_model)))
    assert added == {tuple(cell.value for cell in rows[0][:3])}


def test_an_update_is_read_as_carefully_as_a_first_file(tmp_path):
    rows = [(str(n), "follows", str((n * n + 1) % 40)) for n in range(40)]
    model, path = fit(rows, epochs=1, names={"7": "300"}), tmp_path / "news.tsv"
    path.write_text("".join(f"{n}\t{n * 7 % 40}\t{('likes', 'sees')[n % 2]}\n" for n in range(40)))
    with pytest.raises(ValueError, match=r"seems to hold entities.*columns=\[0, 2, 1\]"):
        model.update(path)
    assert list(model.update(path, columns=[0, 2, 1], progress=False).labels.relations) == ["follows", "likes", "sees"]
    path.write_text("Ann\thates\tBo\nBo\tfollows\t300\n")
    assert set(triples_of(model.update(path, progress=False))) - set(rows) == {
        ("Ann", "hates", "Bo"),
        ("Bo", "follows", "300"),
    }
