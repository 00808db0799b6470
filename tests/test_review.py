"""From discoveries to a person's verdicts, and back."""

import functools
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from ordinary_graphs import COLUMNS, clubs, frame, mirrored, tree
from test_cli import as_json, run
from test_evidence import families, weighed
from test_ordinary_graphs import fit
from test_words import NAMES, named

from pykeen_transa import UnknownLabelError, load
from pykeen_transa.answers import path_counts
from pykeen_transa.graph.splits import Splits

CLUBS = clubs(count=8)


@functools.cache
def club_model():
    return fit(CLUBS)


def rows(table):
    return list(table[COLUMNS].itertuples(index=False, name=None))


def facts(trained):
    return set(rows(trained.labels.decode(trained.splits.known)))


def offered(trained, triples):
    """Return those of the triples that any way of asking gives."""
    asked = frame(triples)
    queries = pd.concat([asked.assign(**{part: "?"}) for part in COLUMNS])
    tables = [trained.predict_many(queries, k=200, include_known=known) for known in (False, True)]
    return set(triples) & set(rows(pd.concat([*tables, trained.discover(k=150)])))


@pytest.mark.parametrize("train", ["--train", "--no-train"])
def test_the_whole_loop(tmp_path, train):
    club_model().save(tmp_path / "first")
    written = run("discover", tmp_path / "first", "-k", 12, "--reasons", "--format", "xlsx").stdout_bytes
    book = openpyxl.load_workbook(io.BytesIO(written))
    header, *lines = book.active.iter_rows()
    assert [cell.value for cell in header[-2:]] == ["reason", "verdict"]
    for line, verdict in zip(lines, ["accept", "Reject ", None, True, "no", None] * 2, strict=True):
        line[-1].value = verdict
    book.save(tmp_path / "sheet.xlsx")
    triples = [tuple(cell.value for cell in line[:3]) for line in lines]
    accepted, rejected, blank = (set(triples[start::3]) for start in range(3))

    run("update", tmp_path / "first", tmp_path / "sheet.xlsx", "-o", tmp_path / "second", train)
    assert facts(load(tmp_path / "second")) == set(rows(CLUBS)) | accepted
    # This one is so large that the evidence is weighed anew.
    clubs(count=10).to_csv(tmp_path / "grown.csv", index=False)
    run("update", tmp_path / "second", tmp_path / "grown.csv", "-o", tmp_path / "third", train)
    for name in ("second", "third"):
        trained = load(tmp_path / name)
        assert accepted <= facts(trained)
        assert offered(trained, [*rejected, *blank]) == blank
        assert not accepted & set(rows(trained.discover(k=20)))
        assert trained.classify(sorted(rejected))[["probability", "verdict"]].eq(0).all(axis=None)
        assert trained.evidence(*min(rejected))["kind"][0] == "false"


def test_a_sheet_with_only_rejections_as_a_spreadsheet_saves_it(tmp_path):
    old = club_model()
    sheet = old.discover(k=4, reasons=True).assign(verdict=["reject", "", "FALSCH", ""])
    sheet.to_csv(tmp_path / "sheet.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    new = old.update(tmp_path / "sheet.csv")
    assert rows(new.discover(k=2)) == rows(sheet)[1::2]
    assert new.report["test"] == old.report["test"]
    assert new.evaluate_classification().equals(old.evaluate_classification())
    with pytest.raises(ValueError, match="nothing to update"):
        new.update(tmp_path / "sheet.csv")
    with pytest.raises(ValueError, match="nothing in column"):
        old.update(sheet.assign(verdict=""))


def test_no_triple_that_was_given_as_false_is_offered(tmp_path):
    false = club_model().discover(k=100)[COLUMNS]
    fit(
        pd.concat([CLUBS.assign(true=1), false[:50].assign(true=0)]),
        tmp_path,
        truth_column="true",
        negatives=false[50:],
    )
    trained = load(tmp_path)
    assert len(trained.splits.false_validation) + len(trained.splits.false_testing) < 50
    assert not offered(trained, rows(false))
    more = rows(trained.discover(k=3))
    assert not offered(trained.update(negatives=more, train=False), [*more, *rows(false)])


@pytest.mark.parametrize("backward", ["knows", "known_by"])
def test_a_rejected_fact_does_not_return_the_other_way_round(backward):
    old = fit(mirrored(backward=backward))
    best = old.discover(relation="knows", k=1)
    twin = [(best["tail"][0], backward, best["head"][0])]
    assert offered(old, twin)
    assert not offered(old.update(best.assign(verdict="reject"), train=False), twin)


@pytest.mark.parametrize("train", [True, False])
def test_facts_are_removed_and_a_later_verdict_wins(train, caplog):
    old = club_model()
    removed = [rows(old.labels.decode(part))[0] for part in (old.splits.training, old.splits.testing)]
    doubt = rows(old.labels.decode(old.splits.validation))[0]
    new = old.update(frame([doubt]).assign(verdict="reject"), remove=removed, train=train)
    assert facts(new) == facts(old) - {*removed, doubt}
    assert offered(new, [*removed, doubt]) == set(removed)
    again = new.update([doubt], train=False)
    assert doubt in facts(again)
    assert not len(again.splits.false)
    assert "given as false before are now facts" in caplog.text


def test_an_entity_and_a_relation_may_lose_all_their_facts(tmp_path):
    rare = [("x", "rare", "e1"), ("e2", "rare", "y")]
    club_model().update(rare, train=False).save(tmp_path / "old")
    run("update", tmp_path / "old", "--remove", "-", "-o", tmp_path / "new", text="\n".join(map("\t".join, rare)))
    new = load(tmp_path / "new")
    assert facts(new) == set(rows(CLUBS))
    assert new.predict("x", "rare", reasons=True)["probability"].between(0, 1).all()
    assert new.discover(k=5)["probability"].between(0, 1).all()
    assert "Give TRIPLES" in run("update", tmp_path / "old", "-o", tmp_path / "other", code=2).stderr


def test_a_new_id_takes_out_no_fact_of_the_entity_with_that_name():
    old = fit([(str(n), "follows", str((n * n + 1) % 40)) for n in range(40)], names={"5": "300", "10": "Juno"})
    wrong, right = ("2", "follows", "300"), ("3", "follows", "10")
    for news in ({"remove": [wrong]}, {"negatives": [wrong]}, {"triples": frame([wrong]).assign(verdict="reject")}):
        with pytest.raises(ValueError, match="nothing to update"):
            old.update(**news, train=False)
    assert facts(old.update(remove=[wrong, ("3", "follows", "Juno")], train=False)) == facts(old) - {right}


def test_a_column_has_to_be_in_one_of_an_updates_files():
    old, listed, added = club_model(), CLUBS[:3].assign(status=["obsolete", "current", "current"]), ("e1", "knows", "x")
    new = old.update([added], remove=listed, where="Status = obsolete", train=False)
    assert facts(new) == facts(old) - {rows(listed)[0]} | {added}
    with pytest.raises(ValueError, match="no column 'state' for `where`"):
        old.update(remove=listed, where="state = obsolete")


def test_updates_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match=r"given as true, and also as false.*\('e1', 'knows', 'e99'\)"):
        club_model().update(pd.concat([frame([("e1", "knows", "e99")]).assign(verdict=word) for word in ("yes", "no")]))
    with pytest.raises(ValueError, match="would remove all"):
        club_model().update(remove=CLUBS)
    with pytest.raises(ValueError, match="nothing to update"):
        club_model().update(remove=[("e1", "knows", "nobody")])


def test_each_answer_gets_its_surest_reason(tmp_path):
    trained = families()
    answers = trained.predict_many(
        [["nobody", "lives", "?"], ["$Bart", "lives", "?"], ["?", "child", "c0.1"]], 3, reasons=True
    )
    assert answers["reason"].isna().tolist() == [True, *[False] * 6]
    for triple, answer in zip(rows(answers[1:]), answers[1:].itertuples(), strict=True):
        reasons = trained.evidence(*triple)
        assert answer.reason == reasons["reason"][0]
        assert reasons["probability"][0] == pytest.approx(answer.probability, rel=1e-3)
        assert not reasons["reason"].str.contains("<-").any()
    assert answers["reason"][4].startswith("c0.1 -[parent]-> p0.0. Of the ")

    trained.save(tmp_path)
    command = "predict", tmp_path, "--head", "$Bart", "--relation", "lives", "-k", 3, "--reasons"
    assert [row["reason"] for row in as_json(*command)] == answers["reason"][1:4].tolist()
    assert answers["reason"][1] in " ".join(run(*command).stdout.split())


def test_a_sample_says_that_it_is_one_and_comes_close(monkeypatch):
    trained = weighed(Splits.make(clubs(count=100), hold_out=False))
    triple = "e3", "knows", "e9"
    exact = trained.evidence(*triple).query("kind == 'path'")
    monkeypatch.setattr(path_counts, "_MOST_PATHS", 4000)
    sampled = type(trained).of(trained).evidence(*triple).query("kind == 'path'")
    both = exact.assign(triples=exact["triples"].map(str)).merge(
        sampled.assign(triples=sampled["triples"].map(str)), on="triples"
    )
    assert len(both) == len(exact) > 0
    assert not both["reason_x"].str.contains("sample").any()
    assert both["reason_y"].str.contains("Of a sample of").all()
    assert (both["cases_y"] < both["cases_x"]).all()
    np.testing.assert_allclose(both["confidence_y"], both["confidence_x"], atol=0.06)


@functools.cache
def ontology(relation="rdfs:subClassOf", downward=False):
    links = [("dog", "mammal"), ("mammal", "animal"), ("animal", "thing"), ("cat", "animal"), ("_:b", "thing")]
    links = [(b, relation, a) if downward else (a, relation, b) for a, b in links]
    return weighed(Splits.make([*links, ("rex", "type", "dog"), ("rex", "type", "_:b")], hold_out=False))


def test_what_a_hierarchy_implies_or_contradicts_is_marked(tmp_path):
    found = ontology().discover(k=1000)
    notes = found.set_index(COLUMNS)["note"].fillna("")
    under = notes.xs("rdfs:subClassOf", level="relation")
    assert under["dog", "animal"] == under["dog", "thing"] == "implied through mammal"
    assert under["mammal", "dog"] == "contradicts a known fact"
    assert under["thing", "dog"] == "contradicts a chain of known facts"
    assert under[under.index.isin([("dog", "cat"), ("cat", "dog")])].tolist() == ["", "contradicts a likelier answer"]
    assert (notes["rex", "type", "animal"], notes["rex", "type", "cat"]) == ("implied through dog", "")
    wider = ontology("skos:narrower", downward=True).predict("thing", "skos:narrower").set_index("tail")["note"]
    assert wider["dog"] == "implied through mammal"

    ontology().save(tmp_path)
    turtle = run("discover", tmp_path, "-k", 1000, "--format", "ttl", "--base", "http://example.org/")
    assert f"Left out {found['note'].count()} answers" in turtle.stderr


def test_a_cycle_in_a_hierarchy_ends_the_search_for_chains():
    links = [("a", "is_a", "b"), ("b", "is_a", "c"), ("c", "is_a", "b"), ("c", "is_a", "d"), ("e", "is_a", "d")]
    notes = weighed(Splits.make(links, hold_out=False)).predict("a", "is_a").set_index("tail")["note"]
    assert notes.fillna("").to_dict() == {"c": "implied through b", "d": "implied through b", "e": ""}


def test_a_hierarchy_of_any_name_goes_one_way():
    nodes = tree(count=100)
    answers = weighed(Splits.make(nodes, hold_out=False)).predict("n0", "under", k=100).dropna(subset="note")
    assert set(answers["tail"]) == set(nodes.query("tail == 'n0'")["head"])
    assert "note" not in families().discover(k=1)


@pytest.mark.parametrize("any_type", [False, True])
def test_blank_nodes_are_never_offered(any_type):
    trained = ontology()
    answers = [trained.discover(k=1000, any_type=any_type), trained.predict("cat", "type", any_type=any_type)]
    assert set(pd.concat(answers)[["head", "tail"]].stack()) == set(trained.labels.entities) - {"_:b"}
    assert "_:b" not in trained.similar("cat", any_type=any_type)["entity"].tolist()


def test_the_picture_shows_every_kind_of_reason_and_dimensions_on_request():
    for trained, triple in ((named(), ("D550", "shows", "S50")), (families(), ("c1.0", "lives", "town1"))):
        reasons, figure = trained.evidence(*triple), trained.plot(*triple)
        (axes,) = figure.axes
        texts = [" ".join(text.get_text().split()) for text in axes.texts]
        assert set(reasons["kind"]) <= set(texts)
        assert all(f"holds for {row.holds} of {row.cases}" in texts for row in reasons.dropna().itertuples())
        assert f"probability {reasons['probability'][0]:.3g}" in figure.get_suptitle()
    assert '"nerve"' in [text.get_text() for text in named().plot("D550", "shows", "S50").axes[0].texts]
    assert len(trained.plot(*triple, dimensions=True).axes) == 2


def test_a_part_of_a_name_suggests_the_whole_and_a_shared_name_gets_its_label():
    names = {"a": "Maceration", "b": "Marfanoid habitus with situs inversus", "c": "Marfan syndrome"}
    names["d"] = names["c"]
    trained = weighed(Splits.make([("a", "r", "b"), ("c", "r", "d")], names=names))
    assert trained.reasons.title(0, 0, 3) == "Maceration -[r]-> Marfan syndrome (d)"
    with pytest.raises(UnknownLabelError, match=r"Closest: 'Marfan syndrome', 'Marfanoid[^,]*$"):
        trained.predict("Marfan", "r")


def test_rank_gives_each_triples_labels():
    trained = named()
    ranks = trained.rank().ranks
    assert rows(ranks) == 2 * rows(trained.labels.decode(trained.splits.testing))
    assert ranks["head_name"].tolist() == ranks["head"].map(NAMES).tolist()
