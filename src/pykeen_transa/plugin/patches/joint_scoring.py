"""Lets sLCWA score a step's positives and negatives in one call.

PyKEEN makes two. Each then yields a gradient for the tables, and making and adding those slows a small batch most.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from pykeen.regularizers import Regularizer
from pykeen.training import SLCWATrainingLoop, TrainingLoop
from pykeen.triples.instances import SLCWABatch
from torch import Tensor

from ..model import TransA


@contextmanager
def scoring_in_one_call(loop: TrainingLoop) -> Iterator[None]:
    """Replace the loop's `_process_batch` for a while, where that cannot change the loss."""
    stock = type(loop) is SLCWATrainingLoop and type(loop.model) is TransA and "_process_batch" not in vars(loop)
    # A regularizer takes its mean for each call, and batch normalization its statistics.
    per_call = Regularizer | torch.nn.modules.batchnorm._BatchNorm
    if not stock or any(isinstance(module, per_call) for module in loop.model.modules()):
        yield
        return
    loop._process_batch = partial(_process_batch, loop)  # type: ignore[method-assign,arg-type]
    try:
        yield
    finally:
        del loop._process_batch


def _process_batch(
    loop: SLCWATrainingLoop,
    batch: SLCWABatch,
    start: int,
    stop: int,
    label_smoothing: float = 0.0,
    slice_size: int | None = None,
) -> Tensor:
    if slice_size is not None or batch.keys() != {"positives", "negatives"}:  # It has masks or weights.
        return SLCWATrainingLoop._process_batch(loop, batch, start, stop, label_smoothing, slice_size)
    positives, negatives = batch["positives"][start:stop], batch["negatives"][start:stop]
    scores = loop.model.score_hrt(torch.cat([positives, negatives.view(-1, 3)]), mode=loop.mode)
    positive_scores, negative_scores = scores.split([len(positives), len(scores) - len(positives)])
    loss = loop.loss.process_slcwa_scores(
        positive_scores=positive_scores,
        negative_scores=negative_scores.view(negatives.shape[:-1]),
        label_smoothing=label_smoothing,
        num_entities=loop.model.num_entities,
    )
    return loss + loop.model.collect_regularization_term()
