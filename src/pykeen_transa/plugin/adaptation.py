"""Collects an epoch's sums of a a' and sets the matrices from them, whichever loop runs the epoch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import torch
from pykeen.sampling import BernoulliNegativeSampler
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..ops.triples import add_outer_products_
from .model import TransA


class Adaptation:
    """A training run's statistics for one model. As a context manager, it marks the model as supervised."""

    def __init__(self, model: TransA, triples_factory: CoreTriplesFactory) -> None:
        self.model, self.rule = model, model.metric_rule
        self.triples = triples_factory._add_inverse_triples_if_necessary(triples_factory.mapped_triples)
        self.counts = self.triples[:, 1].bincount(minlength=model.num_relations).to(model.metric_matrices)
        # Not a buffer: it is empty between epochs, and DDP would broadcast it on every step.
        self.sums = torch.zeros_like(model.metric_matrices)
        self.saw_negatives = False
        self._loss_scale: float | None = None

    def __enter__(self) -> Self:
        self.model.supervision.adaptation = self
        return self

    def __exit__(self, *_: object) -> None:
        self.model.supervision.adaptation = self.model.supervision.sums = None

    def start_batch(self, loss_scale: float | None = None) -> None:
        """Let the coming backward passes count. `loss_scale` is a gradient scaler's factor on them."""
        if self.rule.update == "loss":
            self._loss_scale = loss_scale
            self.model.supervision.sums = self.sums if loss_scale is None else torch.zeros_like(self.sums)

    def finish_batch(self, batch: Any) -> None:
        """Stop counting backward passes. Under the paper's rule, add the batch if it has negatives."""
        scaled, self.model.supervision.sums = self.model.supervision.sums, None
        # The scaler changes its factor as it goes, and skips the steps that overflow. So do we.
        if scaled is not None and self._loss_scale is not None and scaled.isfinite().all():
            self.sums.add_(scaled, alpha=1 / self._loss_scale)
        if self.rule.update == "paper" and isinstance(batch, Mapping) and "negatives" in batch:
            self._add_paper_sums(batch["positives"], batch["negatives"], batch.get("masks"))
            self.saw_negatives = True

    def finish_epoch(self, combine: Callable[[Tensor], Tensor] = lambda sums: sums) -> None:
        """Set the matrices, and start the sums afresh. `combine` adds those of other processes."""
        if self.rule.update == "paper" and not self.saw_negatives:
            self._add_paper_sums(self.triples, *self._sampler.sample(self.triples))
        self.rule.apply_(self.model.metric_matrices, combine(self.sums), self.counts)
        self.sums.zero_()
        self.saw_negatives = False

    @cached_property
    def _sampler(self) -> BernoulliNegativeSampler:
        return BernoulliNegativeSampler(
            mapped_triples=self.triples, num_entities=self.model.num_entities, num_relations=self.model.num_relations
        )

    def _add_paper_sums(self, positives: Tensor, negatives: Tensor, kept: Tensor | None) -> None:
        kept = torch.ones_like(negatives[..., 0]) if kept is None else kept
        # A positive counts once and so do its negatives together. One whose negatives were all filtered has no pair.
        per_positive = kept.sum(dim=1, keepdim=True).to(self.sums.dtype)
        weights = torch.cat([per_positive.sign(), -(kept / per_positive.clamp_min(1))], dim=1)
        triples = torch.cat([positives[:, None], negatives], dim=1).view(-1, 3).to(self.sums.device)
        model = self.model
        add_outer_products_(
            self.sums, model.entity_vectors, model.relation_vectors, model.metric_matrices, triples, weights.view(-1)
        )


@contextmanager
def adapting(model: TransA, triples_factory: CoreTriplesFactory) -> Iterator[None]:
    """Wrap one epoch of your own training loop; the matrices are set when it ends.

    :param model: The model, which is put in training mode.
    :param triples_factory: The training triples.
    """
    model.train()
    if model.metric_rule.update == "fixed":
        yield
        return
    with Adaptation(model, triples_factory) as adaptation:
        adaptation.start_batch()
        yield
        adaptation.finish_epoch()
