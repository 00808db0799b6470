"""Which triples are held out, true and false."""

import numpy as np
import pytest
import torch
from helpers import random_triples
from hypothesis import given, settings
from hypothesis import strategies as st
from pykeen.datasets import Nations

from pykeen_transa.answers.negatives import threshold_triples
from pykeen_transa.graph import hold_out
from pykeen_transa.graph.splits import Splits


def random_rows(count, entities, relations=3, seed=0):
    triples = random_triples(count, entities, relations, seed).tolist()
    return list(dict.fromkeys((f"e{h}", f"r{r}", f"e{t}") for h, r, t in triples))


def rows_of(splits, triples):
    return set(map(tuple, splits.labels.decode(triples).to_numpy()))


def test_held_out_parts_are_disjoint_and_cover_no_label_alone():
    rows = [*Nations().training.triples.tolist(), *([f"leaf {i}", f"rare {i}", "usa"] for i in range(500))]
    splits = Splits.make(rows)
    assert [len(splits.validation), len(splits.testing)] == pytest.approx([0.05 * 1592] * 2, rel=0.3)
    assert len(splits.known) == len(splits.known.unique(dim=0)) == len(rows)
    assert len(splits.training[:, ::2].unique()) == 514
    assert len(splits.training[:, 1].unique()) == 555


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32 - 1), entities=st.sampled_from([100, 1500]))
def test_added_triples_move_no_others(seed, entities):
    rows = random_rows(3000, entities)
    # The new labels sort first, which shifts every id.
    small, large = (Splits.make(each, seed=seed) for each in (rows[:2000], [("a", "a", "e1"), *rows[::-1]]))
    assert rows_of(small, small.testing) <= rows_of(large, large.testing)
    moved = rows_of(small, small.training) & rows_of(large, large.testing)
    # Only a triple that stayed in training for the sake of a rare entity is ever set free.
    assert len(moved) <= (0 if entities == 100 else 40)
    assert len(small.training[:, ::2].unique()) == len(small.labels.entities)


def test_hashes_are_the_same_on_every_machine_and_in_every_release():
    splits = Splits.make([["a", "r", "b"], ["北京", "r", "a"]])
    assert hold_out.split_hashes(splits.training, splits.labels, 1).tolist() == pytest.approx([0.04604427, 0.53547788])


@pytest.mark.parametrize("share", [1, 0.92])
@pytest.mark.parametrize(
    "restate",
    [lambda h, t: (t, "child", h), lambda h, t: (t, "parent", h), lambda h, t: (h, "sire", t)],
    ids=["inverse", "symmetric", "duplicate"],
)
def test_a_fact_is_held_out_with_its_restatement(restate, share):
    pairs = [(h, t) for h, _, t in random_rows(2000, 300, 1)]
    twice = pairs[: int(share * len(pairs))]
    splits = Splits.make([*((h, "parent", t) for h, t in pairs), *(restate(h, t) for h, t in twice)])
    for part in (splits.validation, splits.testing):
        rows = rows_of(splits, part)
        assert len(rows) > 150
        assert all(((h, "parent", t) in rows) == (restate(h, t) in rows) for h, t in twice)


def test_relations_that_only_overlap_are_held_out_apart():
    pairs = [(h, t) for h, _, t in random_rows(2000, 300, 1)]
    splits = Splits.make([*((h, "parent", t) for h, t in pairs), *((h, "father", t) for h, t in pairs[::2])])
    trained = rows_of(splits, splits.training)
    fathers = [(h, t) for h, r, t in rows_of(splits, splits.testing) if r == "father"]
    assert np.mean([(h, "parent", t) in trained for h, t in fathers]) > 0.7


def test_large_graphs_cap_validation_and_the_measured_test_triples(monkeypatch):
    monkeypatch.setattr(hold_out, "MOST", 50)
    rows = random_rows(4000, 200)
    splits = Splits.make(rows)
    assert len(splits.validation) == len(splits.test_sample) == 50
    assert len(splits.testing) > 150
    assert splits.test_sample[:, 0].max() > 150  # A fair sample, and not the first heads.
    assert len(Splits.make(rows[100:], testing=rows[:100]).test_sample) == 100


def test_false_triples_are_shared_out_and_set_the_thresholds_of_their_relations(caplog):
    rows = random_rows(4000, 200)
    false = [row for row in random_rows(150, 200, seed=1) if row[1] == "r0" and row not in rows]
    splits = Splits.make(rows, negatives=[*false, rows[0], ("mars", "r0", "e1")])
    assert "Left out 2 false triples" in caplog.text
    chosen_on, tested_on = (rows_of(splits, part) for part in (splits.false_validation, splits.false_testing))
    assert sorted([*chosen_on, *tested_on]) == sorted(false)
    assert min(len(chosen_on), len(tested_on)) > 15

    true, against = threshold_triples(splits)
    assert rows_of(splits, against[against[:, 1] == 0]) == chosen_on
    torch.testing.assert_close(against[:, 1].bincount(), true[:, 1].bincount(), rtol=0.25, atol=0)

    many = Splits.make(rows, negatives=random_rows(3000, 200, seed=1))
    assert (len(many.false_validation), len(many.false_testing)) == (len(many.validation), len(many.testing))
