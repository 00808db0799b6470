"""Runs PyKEEN's pipeline on our splits."""

import logging
import threading
import warnings
from collections.abc import Mapping
from typing import Any

from pykeen.pipeline import PipelineResult, pipeline

from ..graph.splits import Splits

#: PyKEEN seeds and draws from the global generators, so two runs at once would change each other's results.
_ONE_RUN = threading.RLock()
_PYKEEN_LOGGER = logging.getLogger("pykeen")


def train(splits: Splits, options: Mapping[str, Any], device: str | None, **training_kwargs: Any) -> PipelineResult:
    """Run the pipeline on the training triples. Its own evaluation is cut to one triple, as callers do theirs."""
    options = dict(options)
    inverse = options.pop("dataset_kwargs", {}).get("create_inverse_triples", False)
    training = splits.labels.factory(splits.training, inverse)
    options["training_kwargs"] = options.get("training_kwargs", {}) | training_kwargs
    # Probing would run steps that a resumed run skips, and `filtered` would hash all training triples.
    options["training_loop_kwargs"] = {"automatic_memory_optimization": False} | options.get("training_loop_kwargs", {})
    options |= {"evaluator": "TransA", "evaluator_kwargs": {"filtered": False}, "use_tqdm": False}
    token = training.clone_and_exchange_triples(splits.training[:1], create_inverse_triples=False)
    with _ONE_RUN, warnings.catch_warnings():
        # Hold back PyKEEN's running commentary, and torch's warnings about how PyKEEN calls it.
        warnings.filterwarnings("ignore", "The epoch parameter in|'pin_memory' argument|Sparse invariant checks")
        level = _PYKEEN_LOGGER.level
        _PYKEEN_LOGGER.setLevel(logging.ERROR)
        try:
            return pipeline(training=training, testing=token, device=device, **options)
        finally:
            _PYKEEN_LOGGER.setLevel(level)
