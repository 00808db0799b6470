"""RDF in each syntax and in tables, several files, and other libraries' graphs."""

import networkx as nx
import numpy as np
import pyoxigraph
import pytest
from reading_files import known_of, rows_of

from pykeen_transa.io.labels import expand, shorten
from pykeen_transa.io.names import read_names
from pykeen_transa.io.reader import dataset_parts, read

EX = "http://example.org/"
TURTLE = rf"""@prefix ex: <{EX}> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
ex:a ex:r ex:b ; rdfs:label "Anne"@fr, "Ann \"A\" é"@en ; ex:motto "Be kind" ; rdfs:comment "A miller" ; ex:age 7 .
ex:b ex:r ex:c ; rdfs:label "北京"@zh .
ex:r rdfs:label "knows" .
ex:unused rdfs:label "Nobody" .
"""
ROWS = [[f"{EX}a", f"{EX}r", f"{EX}b"], [f"{EX}b", f"{EX}r", f"{EX}c"]]
NAMES = {f"{EX}a": 'Ann "A" é', f"{EX}b": "北京"}
STATEMENTS = list(pyoxigraph.parse(TURTLE, pyoxigraph.RdfFormat.TURTLE))


def sparql(form):
    store = pyoxigraph.Store()
    store.extend(STATEMENTS)
    results = store.query("SELECT ?s ?p ?o { ?s ?p ?o } ORDER BY ?s")
    return results.serialize(format=getattr(pyoxigraph.QueryResultsFormat, form))


FORMS = {
    syntax: pyoxigraph.serialize(STATEMENTS, format=pyoxigraph.RdfFormat.from_extension(syntax))
    for syntax in ("nt", "ttl", "rdf", "jsonld")
} | {
    "version first": 'VERSION "1.2"\n' + TURTLE,
    "TriG": TURTLE.replace("ex:a ex:r", "ex:graph { ex:a ex:r") + "}",
    "SPARQL's TSV": sparql("TSV"),
    "terms without a header": sparql("TSV").partition(b"\n")[2],
}


@pytest.mark.parametrize("form", FORMS)
def test_rdf_gives_triples_names_and_descriptions(write, form):
    reading = read(write(FORMS[form]))
    assert reading.rows.to_numpy().tolist() == ROWS
    assert reading.names == NAMES
    assert reading.descriptions == {f"{EX}a": "A miller; Be kind"}
    assert reading.relation_names == {f"{EX}r": "knows"}


def test_sparqls_csv_marks_no_terms(write):
    reading = read(write(sparql("CSV")))
    assert reading.rows.to_numpy().tolist() == ROWS
    assert reading.names[f"{EX}b"] == "北京"


def test_kgtk(write):
    rows = ["Q1\tP1\tQ2", "Q1\tlabel\t'Ann'@en", 'Q2\talias\t"Bo, jr"', "Q1\tP2\t^1990-01-01", "Q2\tP3\t+7"]
    reading = read(write("id\tnode1\tlabel\tnode2\n" + "".join(f"e{n}\t{row}\n" for n, row in enumerate(rows))))
    assert reading.rows.to_numpy().tolist() == [["Q1", "P1", "Q2"]]
    assert (reading.names, reading.descriptions) == ({"Q1": "Ann"}, {"Q2": "Bo, jr"})
    assert rows_of(write("node1,label,node2\n1,r,2\n")) == [["1", "r", "2"]]


def test_prefixes_work_in_queries_and_answers(write):
    model = known_of(write(TURTLE))
    assert rows_of([["ex:a", f"<{EX}r>", ""]], known=model, queries=True) == [[f"{EX}a", f"{EX}r", ""]]
    assert rows_of([["ex:a", "ex:r", "ex:new"]], known=model, update=True) == [[f"{EX}a", f"{EX}r", f"{EX}new"]]
    prefixes = {"ex": EX, "": f"{EX}people/", "http": "x:"}
    for short, full in (("ex:a", f"{EX}a"), (":Ann", f"{EX}people/Ann"), ("http://other/a",) * 2, ("ex",) * 2):
        assert (shorten(full, prefixes), expand(short, prefixes)) == (short, full)


def test_labels_may_come_in_a_file_of_their_own(write):
    edges = write("".join("<{}> <{}> <{}> .\n".format(*row) for row in ROWS), "edges")
    labels = write(f'<{EX}a> <{EX}name> "Ann" .\n', "labels")
    assert read([edges, labels]).names == {f"{EX}a": "Ann"}
    assert read_names(labels, known_of(edges)).names == {f"{EX}a": "Ann"}


def test_each_of_several_files_has_its_own_layout(write):
    files = [write("a\tr\tb\n", "one"), write("to,from,type,verdict\nc,b,s,yes\na,c,s,no\n", "two")]
    reading = read(files)
    assert reading.rows.to_numpy().tolist() == [["a", "r", "b"], ["b", "s", "c"], ["c", "s", "a"]]
    assert reading.truth.tolist() == [True, True, False]
    with pytest.raises(ValueError, match=r"Cannot read \S*three: it has 2 column"):
        read([*files, write("a,b\n", "three")])


def test_networkx():
    graph = nx.Graph([(1, 2), (2, 3)])
    graph.add_node(1, name="Ann", kind="person", description="A miller", age=7)
    with pytest.raises(ValueError, match="edge list"):
        read(nx.DiGraph(graph))
    reading = read(graph, relation_name="knows")
    assert reading.rows.to_numpy().tolist() == [["1", "knows", "2"], ["2", "knows", "3"]]
    assert reading.undirected == {"knows"}
    assert (reading.names, reading.types, reading.descriptions) == ({"1": "Ann"}, {"1": "person"}, {"1": "A miller"})
    by_key = nx.MultiDiGraph([("a", "b", "r", {}), ("a", "b", "s", {})])
    by_attribute = nx.MultiDiGraph([("a", "b", {"relation": name, "source": "db", "head": "x"}) for name in "rs"])
    for directed in (by_key, by_attribute):
        assert rows_of(directed) == [["a", "r", "b"], ["a", "s", "b"]]
        assert not read(directed).undirected


def test_pykeens_factories_and_datasets():
    datasets, triples = pytest.importorskip("pykeen.datasets"), pytest.importorskip("pykeen.triples")
    rows = [[" a", "r", "<b>"], ["head", "relation", "tail"]]
    factory = triples.TriplesFactory.from_labeled_triples(np.array(rows), create_inverse_triples=True)
    assert sorted(rows_of(factory)) == rows
    assert rows_of(factory.to_core_triples_factory()) == factory.mapped_triples.numpy().astype(str).tolist()
    nations = datasets.Nations()
    assert dataset_parts(nations) == (nations.training, nations.validation, nations.testing)
    assert dataset_parts(factory) == (factory, None, None)
    assert len(rows_of(nations)) == sum(part.num_triples for part in dataset_parts(nations))
