"""Collects the weighted outer products a a' and sets the matrices from them, whichever loop runs the epoch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property

import torch
from pykeen.losses import AdversarialBCEWithLogitsLoss, PointwiseLoss
from pykeen.sampling import BernoulliNegativeSampler
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from torch.optim import Optimizer

from ..core.inverses import both_directions
from ..core.update import require_finite
from ..ops.negatives import SharedBatch
from ..ops.pairwise import pairwise_distances
from ..ops.triples import triple_distances
from .memory import require_room_for_matrices
from .model import TransA
from .representations import is_plain_table, vectors_of

#: Losses that want true triples to score 0 or above, which no distance does.
_AIM_AT_ZERO = PointwiseLoss, AdversarialBCEWithLogitsLoss
#: Residual entries that the paper's rule holds at a time.
_CHUNK = 2**21


class Adaptation:
    """A training run's statistics for one model."""

    def __init__(
        self,
        model: TransA,
        triples_factory: CoreTriplesFactory,
        add_over_processes: Callable[[Tensor], Tensor] = lambda own: own,
    ) -> None:
        """Start with no statistics. In data-parallel training, `add_over_processes` sums a tensor over all ranks."""
        self.model, self.rule = model, model.metric_rule
        self._add_over_processes = add_over_processes
        triples, metric = triples_factory.mapped_triples, model.metric_weights
        self.triples = both_directions(triples) if triples_factory.create_inverse_triples else triples
        self.counts = self.triples[:, 1].bincount(minlength=model.num_relations).to(metric)
        if self.rule.form == "full":  # The model may have moved to another device since it was checked.
            require_room_for_matrices(len(metric), metric.shape[-1], copies=1, like=metric)
        #: The rules' G. Not a buffer: it is empty between epochs, and DDP would broadcast it on every step.
        self.outer_products = metric.new_zeros(metric.shape)
        self._saw_negatives = False
        self._loss_scale: float | None = None
        # Under the "step" rule: the batches since the last step, and how far they go together.
        self._batches, self._length = 0, 0.0
        if self.rule.update == "once":  # A run that goes on from a finished one trains under W0 too.
            metric.copy_(self.rule.starting_matrix(metric))

    def start_batch(self, loss_scale: float | None = None) -> None:
        """Let the coming backward passes count. `loss_scale` is a gradient scaler's factor on them."""
        if self.rule.uses_gradient:
            self._loss_scale = loss_scale
            total = self.outer_products if loss_scale is None else torch.zeros_like(self.outer_products)
            self.model.supervision.metric_gradient = total

    def finish_batch(self, batch: object, optimizer: Optimizer | None = None) -> None:
        """Stop counting backward passes. The paper's rule adds the batch, and the "step" rule takes its step.

        :param optimizer: Steps shrink as its learning rate does.
        """
        gradient = self.model.supervision.metric_gradient
        self.model.supervision.metric_gradient = None
        if gradient is not None and self._loss_scale is not None:
            # The scaler changes its factor as it goes, and skips the steps that overflow. So do we.
            self.outer_products.add_(torch.where(gradient.isfinite().all(), gradient, 0), alpha=1 / self._loss_scale)
        if self.rule.update == "paper" and isinstance(batch, Mapping) and "negatives" in batch:
            self._add_as_in_paper(batch["positives"], batch["negatives"], batch.get("masks"))
            self._saw_negatives = True
        if self.rule.update == "paper" and isinstance(batch, SharedBatch):
            self._add_shared_as_in_paper(batch)
            self._saw_negatives = True
        if self.rule.update == "step":
            self._batches += 1
            self._length += _schedule_share(optimizer)
            if self._batches == self.rule.batches_per_step:
                self._step()

    def finish_epoch(self) -> None:
        """Set the matrices, and start the statistics afresh."""
        if self.rule.update == "once":
            return
        if self.rule.update == "step":
            if self._batches:
                self._step()
            require_finite(self.model.metric.moments)
            return
        if self.rule.update == "paper" and not self._saw_negatives:
            self._draw_as_in_paper()
        total = self._add_over_processes(self.outer_products)
        if self.rule.update == "loss" and isinstance(self.model.loss, _AIM_AT_ZERO) and _only_pulls(total):
            self._draw_as_in_paper()
            total = self._add_over_processes(self.outer_products)
        self.rule.apply_(self.model.metric_weights, total, self.counts)
        self.outer_products.zero_()
        self._saw_negatives = False

    def finish_run(self) -> None:
        """Under the "once" rule, set the matrices from one pass over the triples."""
        if self.rule.update == "once":
            self._draw_as_in_paper()
            self.rule.apply_(self.model.metric_weights, self._add_over_processes(self.outer_products), self.counts)

    def _step(self) -> None:
        metric, total = self.model.metric, self._add_over_processes(self.outer_products)
        self.rule.step_(metric.matrices, total, self.counts, metric.moments, metric.steps, self._length)
        self.outer_products.zero_()
        self._batches, self._length = 0, 0.0

    @cached_property
    def _sampler(self) -> BernoulliNegativeSampler:
        return BernoulliNegativeSampler(
            mapped_triples=self.triples, num_entities=self.model.num_entities, num_relations=self.model.num_relations
        )

    def _draw_as_in_paper(self) -> None:
        """Replace the statistics by the paper's, over all triples with a negative of our own for each."""
        self.outer_products.zero_()
        self._add_as_in_paper(self.triples, *self._sampler.sample(self.triples))

    def _add_as_in_paper(self, positives: Tensor, negatives: Tensor, kept: Tensor | None) -> None:
        kept = torch.ones_like(negatives[..., 0]) if kept is None else kept
        triples = torch.cat([positives[:, None], negatives], dim=1).to(self.outer_products.device)
        self._add_outer_products(triples, _paper_weights(kept.to(self.outer_products)))

    @torch.enable_grad()
    def _add_shared_as_in_paper(self, batch: SharedBatch) -> None:
        model, totals, rows = self.model, self.outer_products, batch.rows.flatten()
        weights = _paper_weights((~batch.excluded()).flatten(0, 1).to(totals))
        own_weights, pool_weights = weights.tensor_split([batch.own.shape[2]], dim=1)
        self._add_outer_products(batch.own_triples(), own_weights)

        anchors, pool = (vectors_of(model.entity_representations[0], ids) for ids in (batch.anchors, batch.pool))
        translations = model.relation_vectors.detach()[batch.rows]
        translations[1:] *= -1  # These queries ask for heads.
        queries = (anchors + translations).flatten(0, 1).requires_grad_()
        distances = pairwise_distances(
            queries, rows, model.metric_weights, pool, totals, num_entities=model.num_entities
        )
        distances.backward(pool_weights)

    @torch.enable_grad()
    def _add_outer_products(self, triples: Tensor, weights: Tensor) -> None:
        """Add each triple's weight * a a', by a backward pass: it is the gradient of its weighted distance."""
        model, triples = self.model, triples.view(-1, 3)
        representation = model.entity_representations[0]
        if is_plain_table(representation):
            entities = model.entity_vectors.detach()
        else:  # Each vector may be costly, so the triples are renumbered to a table of their own entities.
            ids, triples[:, ::2] = triples[:, ::2].unique(return_inverse=True)
            entities = vectors_of(representation, ids)
        tables = entities, model.relation_vectors.detach().requires_grad_(), model.metric_weights
        size = max(1, _CHUNK // entities.shape[1])
        for chunk, own_weights in zip(triples.split(size), weights.flatten().split(size), strict=True):
            triple_distances(*tables, chunk, self.outer_products).backward(own_weights)


def _paper_weights(kept: Tensor) -> Tensor:
    """Weigh each positive and then its (n, k) negatives, of which `kept` marks by 1 those that count."""
    # A positive counts once and so do its negatives together. One whose negatives were all filtered has no pair.
    per_positive = kept.sum(dim=1, keepdim=True)
    return torch.cat([per_positive.sign(), -kept / per_positive.clamp_min(1)], dim=1)


def _only_pulls(gradient: Tensor) -> bool:
    """Say whether the loss wants every entry of every matrix smaller, which leaves the closed form nothing.

    MSE and DoubleMargin do: they aim at scores of 0 and above, so they never push a negative away. A loss with a
    margin of its own does so only for a while, and is best left to move the vectors first.
    """
    return bool(gradient.amin() >= 0 and 0 < gradient.amax() < torch.inf)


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
    if model.metric_rule.update == "once":
        raise ValueError("metric_update='once' waits for a run's end. Train with 'fixed', and then call fit_metric.")
    model.train()
    if model.metric_rule.update == "fixed":
        yield
        return
    adaptation = Adaptation(model, triples_factory)

    def next_batch(*_: object) -> None:
        adaptation.finish_batch(None, optimizer)
        adaptation.start_batch()

    with model.supervision.during_run(), ExitStack() as hooks:
        if optimizer is not None:
            hooks.enter_context(optimizer.register_step_post_hook(next_batch))
        adaptation.start_batch()
        yield
        adaptation.finish_epoch()
