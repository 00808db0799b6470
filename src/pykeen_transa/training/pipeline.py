"""Runs PyKEEN's pipeline on our splits."""

import logging
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pykeen.pipeline import PipelineResult, pipeline

from ..graph.splits import Splits

#: PyKEEN seeds and draws from the global generators, so two runs at once would change each other's results.
_ONE_RUN = threading.RLock()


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
    with _ONE_RUN, quiet_pykeen():
        return pipeline(training=training, testing=token, device=device, **options)


@contextmanager
def quiet_pykeen() -> Iterator[None]:
    """Hold back PyKEEN's running commentary, and torch's warnings about how PyKEEN calls it."""
    pykeen_logger = logging.getLogger("pykeen")
    level = pykeen_logger.level
    pykeen_logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The epoch parameter in|'pin_memory' argument|Sparse invariant checks")
            yield
    finally:
        pykeen_logger.setLevel(level)
