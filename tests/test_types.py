"""Types keep ids apart, and rule out answers."""

import functools

import numpy as np
import pandas as pd
import pytest
from test_cli import as_json, run
from test_fit import fit

from pykeen_transa import UnknownLabelError, load

COLUMNS = ["head", "relation", "tail"]
ENDS = {"borrowed": ("reader", "book"), "wrote": ("author", "book"), "follows": ("reader", "reader")}
SIZES = {"reader": 20, "book": 30, "author": 8}
_random = np.random.default_rng(0)
TYPED = pd.DataFrame(
    [
        (head, _random.integers(SIZES[head]), relation, tail, _random.integers(SIZES[tail]))
        for relation, (head, tail) in ENDS.items()
        for _ in range(150)
    ],
    columns=["head_type", "head_id", "relation", "tail_type", "tail_id"],
)
LOANS = TYPED.query("relation == 'borrowed'")[["head_id", "tail_id"]].set_axis(["reader", "book"], axis=1)


@functools.cache
def library(evidence=False):
    return fit(
        TYPED, epochs=1, evidence=evidence, names=pd.DataFrame({"book_id": [7], "title": "Emma", "desc": "A novel"})
    )


def fitting(model, answers):
    types = model.labels.types
    return np.array([(types[h], types[t]) == ENDS[r] for h, r, t in answers[COLUMNS].to_numpy()])


@pytest.mark.parametrize("evidence", [True, False])
def test_answers_are_the_best_of_those_with_the_right_types(evidence):
    model = library(evidence)
    assert len(model.labels.entities) == sum(SIZES.values())
    for ask in (
        functools.partial(model.predict, "reader:1", "borrowed"),
        functools.partial(model.predict, relation="wrote", tail="Emma"),
        functools.partial(model.predict, "reader:1", tail="book:2", include_known=True),
        functools.partial(model.predict, "reader:1", "follows", candidates=["Emma", "reader:3", "reader:4"]),
        model.discover,
        functools.partial(model.discover, heads=["Emma", "reader:3", "author:1"]),
    ):
        everything = ask(k=20_000, any_type=True)
        expected = everything[fitting(model, everything)]
        assert 0 < len(expected) < len(everything)
        for k in (5, 20_000):
            found = ask(k=k)
            assert fitting(model, found).all()
            np.testing.assert_allclose(found["score"], expected["score"][:k], atol=1e-4)


def test_each_query_of_a_file_has_its_own_types():
    answers = library().predict_many([(1, "borrowed", "?"), ("?", "wrote", 1), (1, "follows", "?")], k=99)
    assert fitting(library(), answers).all()
    assert set(answers["query"]) == {1, 2, 3}
    assert library().predict("reader:1", "borrowed", candidates=["author:1"]).empty


def test_a_query_of_the_wrong_type_is_pointed_out(caplog):
    library().predict("reader:1", "borrowed")
    assert "has the type" not in caplog.text
    library().predict("Emma", "borrowed")
    assert "'book:7' has the type 'book', which no head of 'borrowed' has" in caplog.text


def test_similar_entities_have_the_same_type():
    everything = library().similar("Emma", 99, any_type=True)
    books = everything[everything["entity"].map(library().labels.types) == "book"]
    assert library().similar("Emma", 99)["entity"].tolist() == books["entity"].tolist()
    assert len(books) == SIZES["book"] - 1 < len(everything)


def test_the_relation_tells_the_type_of_a_bare_id():
    model = library()
    assert model.predict("1", "wrote").equals(model.predict("author:1", "wrote"))
    assert model.discover(relation="wrote", tail="1").equals(model.discover(relation="wrote", tail="book:1"))
    assert model.explain("1", "borrowed", "book:29").equals(model.explain("reader:1", "borrowed", "29"))
    with pytest.raises(UnknownLabelError, match="'author:1', 'book:1', 'reader:1'"):
        model.similar("1")


def test_types_come_from_names_too_and_an_entity_without_one_fits_everywhere():
    rows = [(f"{h}{i}", r, f"{t}{j}") for h, i, r, t, j in TYPED.to_numpy()]
    kinds = pd.DataFrame(
        [(f"{kind}{i}", kind) for kind in ("reader", "book") for i in range(30)], columns=["id", "type"]
    )
    model = fit(rows, epochs=1, names=[{"book7": "Emma"}, kinds])
    found = model.predict("reader1", "borrowed", k=99, include_known=True)
    assert set(found["tail"].str.rstrip("0123456789")) == {"book", "author"}
    assert "Emma" in found["tail_name"].tolist()
    assert len(model.similar("author1", 99)) == sum(SIZES.values()) - 1


def test_types_and_descriptions_last_through_saving_and_updating(tmp_path):
    library().save(tmp_path)
    loaded = load(tmp_path)
    for name in ("names", "types", "end_types"):
        assert getattr(loaded.labels, name) == getattr(library().labels, name)
    updated = loaded.update([(25, "borrowed", 7), (3, "borrowed", 40)], progress=False)
    assert list(updated.labels.entities[-2:]) == ["40", "reader:25"]
    assert updated.labels.descriptions == {"book:7": "A novel"}
    answers = updated.predict("25", "borrowed", k=99)
    assert fitting(updated, answers).all()
    assert len(answers) == SIZES["book"]


def test_held_out_parts_are_labelled_as_the_training_triples_are():
    model = fit(LOANS[:120], testing=LOANS[120:], relation_name="borrowed", types=("reader", "book"), epochs=1)
    tested = model.labels.decode(model.splits.testing)
    assert model.report["test"]["triples"] > 10
    assert fitting(model, tested).all()


def test_the_advice_and_the_options(tmp_path):
    command = ["fit", "-", "--relation-name", "borrowed", "--epochs", 1, "--no-evidence", "--overwrite", "-o", tmp_path]
    text = LOANS.to_csv(index=False)
    advice = run(*command, text=text, code=1).stderr
    assert "Set --types reader,book if they number different things, or --no-types if" in advice
    run(*command, "--no-types", text=text)
    assert len(load(tmp_path).labels.entities) == 30
    run(*command, "--types", "reader,book", "--where", "book < 25", text=text)
    assert len(load(tmp_path).labels.entities) == 20 + 25
    for ask in (
        ["predict", tmp_path, "--head", 1, "--relation", "borrowed"],
        ["discover", tmp_path],
        ["similar", tmp_path, 24],
    ):
        assert len(as_json(*ask, "-k", 9999, "--any-type")) > len(as_json(*ask, "-k", 9999))
    assert "not both" in run(*command, "--types", "--no-types", text=text, code=2).stderr


@pytest.mark.parametrize("option", [["--types"], ["--types", "True"]])
def test_a_word_with_two_types_is_split_when_asked(option, tmp_path):
    text = "head,head_type,relation,tail,tail_type\nJuno,film,about,Juno,person\nHeat,film,about,Neil,person\n"
    command = ["fit", "-", "-o", tmp_path / "model", "--epochs", 1]
    assert "Set --types if each type has ids of its own" in run(*command, text=text, code=1).stderr
    run(*command, *option, text=text)
    assert list(load(tmp_path / "model").labels.entities) == ["Heat", "Neil", "film:Juno", "person:Juno"]
