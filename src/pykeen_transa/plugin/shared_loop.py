"""A training loop in which a batch's queries share their negatives. Lightning's module takes the same step."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pykeen.losses import CrossEntropyLoss
from pykeen.models import Model
from pykeen.training import NonFiniteLossError, TrainingLoop, training_loop_resolver
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import InductiveMode
from torch import Tensor

from ..core.inverses import both_directions
from ..ops.negatives import PoolOptions, SharedBatch, SharedBatches
from ..ops.shared import can_fuse, cross_entropy, fused_cross_entropy
from .model import TransA
from .representations import is_plain_table


class SharedTrainingLoop(TrainingLoop[SharedBatch]):
    """Scores a batch against one pool of entities, for any model; ``training_loop="shared"``.

    A batch asks for the tails of ``batch_size`` triples and, without inverse triples, for the heads of as many. It
    works with any loss, and best with ``loss="CrossEntropy"``.

    A query's other true answers stay in the pool. Taking them out would let a model learn its triples by heart.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {  # type: ignore[assignment,misc]
        "num_epochs": {"type": int, "low": 10, "high": 100, "q": 10},
        "batch_size": {"type": int, "low": 7, "high": 12, "scale": "power_two"},
    }

    def __init__(
        self, *, negatives: int = 256, by_degree: float = 0.5, stand_in: float = 0.0, neighbours: int = 0, **kwargs: Any
    ) -> None:
        """Set up the loop.

        :param negatives: The size of the pool. If the graph has no more entities than that, the pool is all of them.
        :param by_degree: The share of the pool that is drawn by the entities' numbers of triples, not uniformly.
        :param stand_in: Under cross-entropy, an entity of the pool counts for (entities / negatives) to this power.
            At 1 the pool stands in for the whole graph, which suits sparse graphs.
        :param neighbours: How many negatives of its own each query gets, one or two steps from its head or tail.
            True answers are spared, and so are those that another relation implies, as an inverse does.
        :param kwargs: Passed to :class:`pykeen.training.TrainingLoop`.
        """
        super().__init__(**kwargs)
        if self.loss_weighter is not None:
            raise ValueError("training_loop='shared' takes no loss_weighter. Use training_loop='sLCWA'.")
        self.pool_options = PoolOptions(negatives, by_degree, stand_in, neighbours)

    def _create_training_data_loader(
        self, triples_factory: CoreTriplesFactory, *, sampler: Any, batch_size: int, drop_last: bool, **kwargs: Any
    ) -> Any:
        if sampler is not None:
            raise ValueError(f"training_loop='shared' takes no sampler={sampler!r}. Use training_loop='sLCWA'.")
        return shared_batches(self.model, triples_factory, self.pool_options, batch_size, drop_last)

    @staticmethod
    def _get_batch_size(batch: SharedBatch) -> int:
        return batch.anchors.shape[1]

    def _train_epoch(self, *args: Any, **kwargs: Any) -> float:
        loss = torch.as_tensor(super()._train_epoch(*args, **kwargs))
        if not loss.isfinite():
            raise NonFiniteLossError("Loss is non-finite.")
        return float(loss)

    def _forward_pass(
        self,
        batch: SharedBatch,
        start: int,
        stop: int,
        current_batch_size: int,
        label_smoothing: float,
        slice_size: int | None,
        backward: bool = True,
    ) -> Any:
        if self.device.type == "cpu":
            return super()._forward_pass(batch, start, stop, current_batch_size, label_smoothing, slice_size, backward)
        # PyKEEN's pass reads the loss twice, and each read waits for the device. Here the epoch's sum is read once.
        loss = self._process_batch(batch, start, stop, label_smoothing)
        if self.loss.reduction == "mean":
            loss = loss * ((stop - start) / current_batch_size)
        if backward:
            loss.backward()
        self.model.post_forward_pass()
        return loss.detach()

    def _process_batch(
        self, batch: SharedBatch, start: int, stop: int, label_smoothing: float = 0.0, slice_size: int | None = None
    ) -> Tensor:
        return shared_loss(self.model, batch.part(start, stop), label_smoothing, self.mode)

    def _slice_size_search(self, **kwargs: Any) -> int:
        raise MemoryError("Not even one query fits in memory with its pool. Lower training_loop_kwargs' negatives.")


def shared_batches(
    model: Model, triples_factory: CoreTriplesFactory, options: PoolOptions, batch_size: int, drop_last: bool = False
) -> SharedBatches:
    """Return an epoch's batches, on the model's device."""
    triples = triples_factory.mapped_triples.to(model.device)
    sides = [both_directions(triples)] if model.use_inverse_triples else [triples, triples.flip(1)]
    irreflexive_rows = model.irreflexive_rows if isinstance(model, TransA) else None
    return SharedBatches(sides, triples_factory.num_entities, irreflexive_rows, options, batch_size, drop_last)


def shared_loss(model: Model, batch: SharedBatch, label_smoothing: float, mode: InductiveMode | None) -> Tensor:
    """Return the model's loss on a batch, with its regularizers' term."""
    factor = 1 / batch.anchors.numel() if model.loss.reduction == "mean" else 1.0
    if type(model.loss) is not CrossEntropyLoss:
        loss = _any_loss(model, _scores(model, batch, mode), batch, label_smoothing)
    # A subclass may score in its own way.
    elif type(model) is TransA and can_fuse(model.metric_weights, model.num_entities) and not label_smoothing:
        loss = _fused_loss(model, batch, factor)
    else:
        loss = factor * cross_entropy(_scores(model, batch, mode), batch, label_smoothing)
    return loss + model.collect_regularization_term()


def _any_loss(model: Model, scores: Tensor, batch: SharedBatch, label_smoothing: float) -> Tensor:
    scores, kept = scores.flatten(0, 1), ~batch.excluded().flatten(0, 1)
    return model.loss.process_slcwa_scores(
        positive_scores=scores[:, :1],
        negative_scores=scores[:, 1:][kept],
        label_smoothing=label_smoothing,
        batch_filter=kept,
        num_entities=model.num_entities,
    )


def _fused_loss(model: TransA, batch: SharedBatch, factor: float) -> Tensor:
    entities, translations = model.entity_representations[0], model.relation_representations[0](batch.rows)
    # Looking up the batch's rows would take as long as scoring them.
    reads_table = is_plain_table(entities) and entities.regularizer is None and not model.sparse
    return fused_cross_entropy(
        model.entity_vectors if reads_table else entities,
        translations,
        model.metric_weights,
        batch,
        model.supervision.metric_gradient,
        power_norm=model.interaction.power_norm,
        factor=factor,
    )


def _scores(model: Model, batch: SharedBatch, mode: InductiveMode | None) -> Tensor:
    """Return the scores of `batch.own` and then of `batch.pool`."""
    own_scores = [model.score_hrt(side.flatten(0, 1), mode=mode) for side in batch.own_triples()]
    pairs = torch.stack([batch.anchors, batch.rows], dim=2)
    pool_scores = [model.score_t(pairs[0], tails=batch.pool, mode=mode)]
    if len(pairs) > 1:
        pool_scores.append(model.score_h(pairs[1].flip(1), heads=batch.pool, mode=mode))
    return torch.cat([torch.stack(own_scores).view_as(batch.own), torch.stack(pool_scores)], dim=2)


training_loop_resolver.register(SharedTrainingLoop, raise_on_conflict=False)
