"""Ids of different kinds."""

import dataclasses

import pandas as pd
import pytest
from reading_files import advice, known_of, rows_of

from pykeen_transa.io.names import read_names
from pykeen_transa.io.reader import read

LOANS = pd.DataFrame({"readerId": [1, 2, 2, 7], "bookId": [2, 1, 9, 9]})
OPTIONS = {"relation_name": "borrowed", "types": ("reader", "book")}
LABELLED = [["reader:1", "book:2"], ["reader:2", "book:1"], ["reader:2", "9"], ["7", "9"]]
KNOWN = known_of(LOANS, **OPTIONS)
TYPED = ["head_type", "head_id", "relation", "tail_type", "tail_id"]


def ends(source, **options):
    return [row[::2] for row in rows_of(source, **options)]


def test_colliding_numbers_are_refused_and_then_told_apart():
    with pytest.raises(ValueError, match="both have the id 1") as refusal:
        read(LOANS, relation_name="borrowed")
    apart, together = (dict([option]) for option in advice(refusal.value))
    assert ends(LOANS, relation_name="borrowed", **apart) == LABELLED
    assert ends(LOANS, relation_name="borrowed", **together) == LOANS.astype(str).to_numpy().tolist()
    assert {label: KNOWN.types[label] for label in ("book:2", "9", "7")} == {
        "book:2": "book",
        "9": "book",
        "7": "reader",
    }


@pytest.mark.parametrize(
    "names", [["source", "target"], ["user1", "user2"], ["from_user_id", "to_user_id"], ["FromNodeId", "ToNodeId"]]
)
def test_columns_of_one_kind_are_not_refused(names):
    assert ends(LOANS.set_axis(names, axis=1), relation_name="knows")[0] == ["1", "2"]


def test_columns_of_types():
    rows = [["farm", 1, "grows", "crop", 1], ["pest", 5, "visits", "farm", 1], ["pest", 5, "visits", "crop", 1]]
    reading = read(pd.DataFrame(rows, columns=TYPED))
    assert reading.rows[["head", "tail"]].to_numpy().tolist() == [
        ["farm:1", "crop:1"],
        ["5", "farm:1"],
        ["5", "crop:1"],
    ]
    assert reading.types == {"farm:1": "farm", "crop:1": "crop", "5": "pest"}
    assert reading.end_types == {"grows": ("farm", "crop")}


@pytest.mark.parametrize("names", [["type1", "type2"], ["type_a", "type_b"], ["type_source", "type_target"]])
def test_columns_of_types_that_end_in_their_side(names):
    frame = LOANS.set_axis(["source", "target"], axis=1).assign(**dict(zip(names, OPTIONS["types"], strict=True)))
    assert ends(frame, relation_name="borrowed") == LABELLED


def labelled(source_labels, target_labels, ending="label"):
    edges = pd.DataFrame({"source_id": [1, 2, 3, 4], "relation": "saw", "target_id": [2, 1, 9, 9]})
    return edges.assign(**{f"source_{ending}": source_labels, f"target_{ending}": target_labels})


def test_a_few_labels_beside_many_ids_are_types():
    frame = labelled("Person", "Movie")
    assert ends(frame) == [["Person:1", "Movie:2"], ["Person:2", "Movie:1"], ["3", "9"], ["4", "9"]]
    # One row is too few to tell, but the model knows these types.
    assert ends(frame[:1].assign(relation="made"), known=known_of(frame), update=True) == [["Person:1", "Movie:2"]]


def test_labels_do_not_overrule_the_types_that_a_model_has():
    frame = labelled("Person", "Movie")
    model = known_of(frame, types=("viewer", "film"))
    assert ends(frame, known=model, update=True)[0] == ["viewer:1", "film:2"]


@pytest.mark.parametrize("ending", ["label", "name"])
def test_names_are_no_types_but_show_that_a_number_is_two_things(ending):
    people = ["Ann", "Bo", "Cy", "Di"]
    reading = read(labelled(people, ["Bo", "Ann", "Ida", "Ida"], ending))
    assert (list(reading.rows["head"].cat.categories), reading.types) == ([*"12349"], {})
    frame = labelled(people, ["Heat", "Jaws", "Up", "Up"], ending)
    with pytest.raises(ValueError, match="id 1 is 'Ann' as a head, but 'Jaws' as a tail") as refusal:
        read(frame)
    apart, together = (dict([option]) for option in advice(refusal.value))
    assert (ends(frame, **apart)[0], ends(frame, **together)[0]) == (["source:1", "target:2"], ["1", "2"])


def test_types_that_look_alike_are_pointed_out(caplog):
    read(pd.DataFrame([["farm", 1, "grows", "crop", 1], ["Farm", 1, "grows", "crop", 2]], columns=TYPED))
    assert "'Farm' and 'farm' count as two types" in caplog.text


def test_a_type_for_only_one_end_settles_nothing():
    frame = LOANS.set_axis(["head", "tail"], axis=1).assign(relation="borrowed", tail_type="book")
    with pytest.raises(ValueError, match="'head' and 'book' both have the id 1") as refusal:
        read(frame)
    apart, together = (dict([option]) for option in advice(refusal.value))
    assert (ends(frame, **apart)[0], ends(frame, **together)[0]) == (["head:1", "book:2"], ["1", "2"])


def test_numbers_collide_across_files():
    users = pd.DataFrame({"user_id": [1, 2], "relation": "lives_in", "city": "Oslo"})
    films = pd.DataFrame({"movie_id": [2, 3], "relation": "has_genre", "genre": "noir"})
    with pytest.raises(ValueError, match="'user' and 'movie' both have the id 2") as refusal:
        read([users, films])
    apart, together = (dict([option]) for option in advice(refusal.value))
    assert ends([users, films], **apart) == [["1", "Oslo"], ["user:2", "Oslo"], ["movie:2", "noir"], ["3", "noir"]]
    assert [head for head, _ in ends([users, films], **together)] == ["1", "2", "2", "3"]
    assert ends([["2", "lives_in", "Rome"]], known=known_of([users, films], **apart), update=True)[0][0] == "user:2"
    friends = pd.DataFrame({"user1": [1], "relation": "knows", "user2": [2]})
    assert ends([users, friends])[-1] == ["1", "2"]
    assert ends([users, friends], types=True)[-1] == ["1", "2"]


@pytest.mark.parametrize("columns", [["probability", "Verdict"], ["score", "probability", "distance"]])
def test_a_sheet_of_answers_has_the_models_own_labels(columns):
    facts = pd.DataFrame([["9", "borrowed", "book:1"]], columns=["head", "relation", "tail"])
    sheet = facts.assign(**dict.fromkeys(columns, 1))
    assert not read(sheet, known=KNOWN, update=True).end_types
    assert ends([sheet, facts], known=KNOWN, update=True) == [["9", "book:1"], ["reader:9", "book:1"]]


def test_neo4js_id_spaces_are_types():
    frame = LOANS.set_axis([":START_ID(reader)", ":END_ID(book)"], axis=1)
    assert ends(frame, relation_name="borrowed") == LABELLED


def test_a_word_with_two_types_may_be_one_entity_or_two():
    frame = pd.DataFrame([["person", "Paris", "lives_in", "city", "Paris"]], columns=TYPED)
    with pytest.raises(ValueError, match=r"'Paris' has the types \['city', 'person'\]") as refusal:
        read(frame)
    apart, together = (dict([option]) for option in advice(refusal.value))
    assert ends(frame, **apart) == [["person:Paris", "city:Paris"]]
    assert ends(frame, **together) == [["Paris", "Paris"]]


def test_several_files_are_labelled_together():
    assert ends([LOANS[:1], LOANS[1:]], **OPTIONS) == LABELLED


@pytest.mark.parametrize("options", [{}, {"types": ("reader", "book")}])
def test_later_files_find_the_same_entities(options):
    asked = [["1", "borrowed", ""], ["", "borrowed", "1"], ["reader:2", "borrowed", "book:9"]]
    assert ends(asked, known=KNOWN, queries=True, **options) == [["reader:1", ""], ["", "book:1"], ["reader:2", "9"]]
    # 9 is a book and 7 a reader, and they keep their labels.
    added = read([["9", "borrowed", "7"], ["30", "borrowed", "9"]], known=KNOWN, update=True, **options)
    assert added.rows[["head", "tail"]].to_numpy().tolist() == [["reader:9", "book:7"], ["30", "9"]]
    assert added.types == {"reader:9": "reader", "book:7": "book", "30": "reader", "9": "book"}


@pytest.mark.parametrize(("head", "tail"), [("1", "2"), ("aspirin", "flu")])
def test_a_question_may_have_its_types_the_wrong_way_round(head, tail):
    model = known_of(pd.DataFrame([["drug", head, "treats", "illness", tail]], columns=TYPED))
    assert ends([[tail, "treats", head]], known=model) == [[tail, head]]
    assert read([[head, "treats", "gout"]], known=model, update=True).types["gout"] == "illness"


def test_a_shared_id_under_a_new_relation_needs_its_type():
    for model in (KNOWN, dataclasses.replace(KNOWN, end_types={})):
        with pytest.raises(ValueError, match=r"'1' has the types \['book', 'reader'\]"):
            read([["1", "cites", "9"]], known=model, update=True)
    assert ends([["book:1", "cites", "9"]], known=KNOWN, update=True) == [["book:1", "9"]]


@pytest.mark.parametrize(
    "table",
    [
        {"bookId": [1, 9], "title": ["Emma", "Ulysses"]},
        {"id": [1, 9], "name": ["Emma", "Ulysses"], "type": "book"},
        {"id": [1, 9, 2], "name": ["Emma", "Ulysses", ""], "description": "a novel"},
        {"id": ["book:1", "book:9"], "name": ["Emma", "Ulysses"]},
    ],
)
def test_names_go_to_the_right_kind(table):
    assert read_names(pd.DataFrame(table), KNOWN).names == {"book:1": "Emma", "9": "Ulysses"}


def test_names_that_could_be_of_either_kind():
    with pytest.raises(ValueError, match="column of types"):
        read_names({1: "Emma"}, KNOWN)
