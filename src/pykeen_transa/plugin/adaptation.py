"""Collects the sums of a a' and sets the matrices from them, whichever loop runs the epoch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Self

import torch
from pykeen.sampling import BernoulliNegativeSampler
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from torch.optim import Optimizer

from ..core.update import require_finite
from ..ops import diagonal
from ..ops.triples import add_outer_products_
from .model import TransA

#: Adds the sums of other processes to those of this one.
Combine = Callable[[Tensor], Tensor]


class Adaptation:
    """A training run's statistics for one model. As a context manager, it marks the model as supervised."""

    def __init__(self, model: TransA, triples_factory: CoreTriplesFactory) -> None:
        self.model, self.rule = model, model.metric_rule
        self.triples = triples_factory._add_inverse_triples_if_necessary(triples_factory.mapped_triples)
        self.counts = self.triples[:, 1].bincount(minlength=model.num_relations).to(model.metric_weights)
        # Not a buffer: it is empty between epochs, and DDP would broadcast it on every step.
        self.sums = torch.zeros_like(model.metric_weights)
        self.saw_negatives = False
        self._loss_scale: float | None = None
        # Under the "step" rule: the batches since the last step, and how far they go together.
        self._batches, self._length = 0, 0.0

    def __enter__(self) -> Self:
        self.model.supervision.adaptation = self
        return self

    def __exit__(self, *_: object) -> None:
        self.model.supervision.adaptation = self.model.supervision.sums = None

    def start_batch(self, loss_scale: float | None = None) -> None:
        """Let the coming backward passes count. `loss_scale` is a gradient scaler's factor on them."""
        if self.rule.uses_gradient:
            self._loss_scale = loss_scale
            self.model.supervision.sums = self.sums if loss_scale is None else torch.zeros_like(self.sums)

    def finish_batch(self, batch: Any, optimizer: Optimizer | None = None, combine: Combine | None = None) -> None:
        """Stop counting backward passes. The paper's rule adds the batch, and the "step" rule takes its step.

        :param optimizer: Steps shrink as its learning rate does.
        """
        scaled, self.model.supervision.sums = self.model.supervision.sums, None
        # The scaler changes its factor as it goes, and skips the steps that overflow. So do we.
        if scaled is not None and self._loss_scale is not None and scaled.isfinite().all():
            self.sums.add_(scaled, alpha=1 / self._loss_scale)
        if self.rule.update == "paper" and isinstance(batch, Mapping) and "negatives" in batch:
            self._add_paper_sums(batch["positives"], batch["negatives"], batch.get("masks"))
            self.saw_negatives = True
        if self.rule.update == "step":
            self._batches += 1
            self._length += _schedule_share(optimizer)
            if self._batches == self.rule.batches_per_step:
                self._step(combine)

    def finish_epoch(self, combine: Combine | None = None) -> None:
        """Set the matrices, and start the sums afresh."""
        if self.rule.update == "step":
            if self._batches:
                self._step(combine)
            require_finite(self.model.relation_representations[1].moments)  # type: ignore[arg-type]
            return
        if self.rule.update == "paper" and not self.saw_negatives:
            self._add_paper_sums(self.triples, *self._sampler.sample(self.triples))
        self.rule.apply_(self.model.metric_weights, combine(self.sums) if combine else self.sums, self.counts)
        self.sums.zero_()
        self.saw_negatives = False

    def _step(self, combine: Combine | None) -> None:
        metric: Any = self.model.relation_representations[1]
        sums = combine(self.sums) if combine else self.sums
        self.rule.step_(metric.matrices, sums, self.counts, metric.moments, metric.steps, self._length)
        self.sums.zero_()
        self._batches, self._length = 0, 0.0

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
        entities, relations = self.model.entity_vectors.detach(), self.model.relation_vectors.detach()
        if self.rule.form == "full":
            add_outer_products_(self.sums, entities, relations, self.model.metric_weights, triples, weights.view(-1))
            return
        for chunk, factors in zip(triples.split(2**14), weights.view(-1).split(2**14), strict=True):
            heads, rows, tails = chunk.unbind(dim=1)
            diagonal.add_squares_(self.sums, entities[heads] + relations[rows] - entities[tails], rows, factors)


def _schedule_share(optimizer: Optimizer | None) -> float:
    """Return the share of its first learning rate that a scheduler has left the optimizer."""
    group = {} if optimizer is None else optimizer.param_groups[0]
    first = group.get("max_lr") or group.get("initial_lr")
    return float(group["lr"] / first) if first else 1.0


@contextmanager
def adapting(model: TransA, triples_factory: CoreTriplesFactory, optimizer: Optimizer | None = None) -> Iterator[None]:
    """Wrap one epoch of your own training loop; the matrices are set when it ends.

    :param model: The model, which is put in training mode.
    :param triples_factory: The training triples.
    :param optimizer: Needed for ``metric_update="step"``, which moves the matrices along with each of its steps.
    """
    if model.metric_rule.update == "step" and optimizer is None:
        raise ValueError("metric_update='step' follows the optimizer: write adapting(model, triples, optimizer).")
    model.train()
    if model.metric_rule.update == "fixed":
        yield
        return
    with Adaptation(model, triples_factory) as adaptation, ExitStack() as hooks:

        def next_batch(*_: object) -> None:
            adaptation.finish_batch(None, optimizer)
            adaptation.start_batch()

        if optimizer is not None:
            hooks.enter_context(optimizer.register_step_post_hook(next_batch))
        adaptation.start_batch()
        yield
        adaptation.finish_epoch()
