"""PyKEEN's pickles and checkpoints of release 0.1 open with their answers.

That release made `data/pykeen-0.1` from `train` below: the checkpoint and the model "trained" after 2 epochs, the model
"warm" by `fit_metric` from that, and the scores of both and of the run resumed to 4 epochs.
"""

import json
import shutil
from pathlib import Path

import helpers
import numpy as np
import pytest
import torch
from pykeen.triples import TriplesFactory

STORED = Path(__file__).parent / "data" / "pykeen-0.1"
SCORES = json.loads((STORED / "scores.json").read_text())
GRAPH = TriplesFactory.from_labeled_triples(
    np.array([[f"e{i}", f"r{k}", f"e{(i + k + 1) % 9}"] for i in range(9) for k in range(2)])
)


def train(epochs, directory):
    options = {"training": GRAPH, "testing": GRAPH, "optimizer": "adagrad", "optimizer_kwargs": {"lr": 0.1}}
    checkpoint = {"checkpoint_name": "checkpoint.pt", "checkpoint_directory": directory}
    model = {"embedding_dim": 4, "metric_mirrors": 1, "sparse": True}
    return helpers.train(model, epochs=epochs, random_seed=3, training_kwargs=checkpoint, **options).model


def scores(model):
    return model.predict_hrt(GRAPH.mapped_triples[:4])[:, 0]


@pytest.mark.parametrize("name", ["trained", "warm"])
def test_a_pickle_scores_and_starts_again(name):
    model = torch.load(STORED / "models.pkl", weights_only=False)[name]
    helpers.assert_close(scores(model), SCORES[name])
    helpers.assert_valid_matrices(model.reset_parameters_().metric_matrices)


def test_a_checkpoint_resumes(tmp_path):
    shutil.copy(STORED / "checkpoint.pt", tmp_path)
    helpers.assert_close(scores(train(4, tmp_path)), SCORES["resumed"])
