"""Warm starts from what `fit` and `load` return, and into a graph that has grown."""

import numpy as np
import pytest
import torch
from helpers import assert_adapted, assert_close, assert_same_state, train
from pykeen.datasets import Nations
from pykeen.triples import TriplesFactory

from pykeen_transa import TransA, fit_metric, from_pipeline, load, warm_start

NATIONS = Nations().training
GROWN = TriplesFactory.from_labeled_triples(np.vstack([NATIONS.triples, ["a", "a", "usa"]]))
DIAGONAL = {"metric_form": "diagonal", "metric_update": "step", "irreflexive": True, "entity_constrainer": None}


def started(options, training=GROWN):
    return TransA(triples_factory=training, random_seed=0, **options)


def test_new_mirrored_relations_start_as_usual():
    source = TransA(triples_factory=NATIONS, metric_mirrors=2, random_seed=0)
    model = started(warm_start(source, NATIONS, GROWN))
    assert model.relation_vectors[GROWN.relation_to_id["a"], :4].min() > 0.5


@pytest.mark.parametrize("options", [{"metric_mirrors": 1, "relation_constrainer": "normalize"}, DIAGONAL], ids=str)
def test_a_loaded_model_gives_the_same_start_as_before_its_save(tmp_path, options):
    result = train(options)
    from_pipeline(result).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    before = started(warm_start(result.model, result.training, GROWN))
    for arguments in ((loaded, GROWN), (loaded.model, result.training, GROWN)):
        after = started(warm_start(*arguments))
        assert repr(after) == repr(before)
        assert_same_state(after, before)
    ours, theirs = (factory.map_triples(NATIONS.triples) for factory in (GROWN, NATIONS))
    assert_close(before.predict_hrt(ours), result.model.predict_hrt(theirs))
    assert (before.metric_rule, before.irreflexive_rows is None) == (result.model.metric_rule, options != DIAGONAL)
    assert_adapted(fit_metric(loaded, NATIONS))
    with pytest.raises(ValueError, match="needs the triples to train on"):
        warm_start(loaded)


def test_the_form_may_change():
    source = started(DIAGONAL, NATIONS)
    source.metric_weights.uniform_(1, 2)
    full = started(warm_start(source, NATIONS) | {"metric_form": "full"}, NATIONS)
    assert torch.equal(full.metric_weights, source.metric_matrices)
    back = started(warm_start(full, NATIONS) | {"metric_form": "diagonal"}, NATIONS)
    assert torch.equal(back.metric_weights, source.metric_weights)
