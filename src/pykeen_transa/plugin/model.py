"""The TransA model."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import torch
from class_resolver import Hint, HintOrType, OptionalKwargs
from pykeen.models import ERModel, model_resolver
from pykeen.nn import Representation
from pykeen.nn.init import xavier_uniform_
from pykeen.regularizers import Regularizer, regularizer_resolver
from pykeen.triples import CoreTriplesFactory, KGInfo
from pykeen.typing import Constrainer, InductiveMode, Initializer
from torch import Tensor, nn
from torch.nn import functional

from ..core.formula import to_scores
from ..core.inverses import both_directions
from ..core.irreflexive import irreflexive_relations
from ..core.update import MetricRule
from ..ops.dispatch import torch_is_recording
from ..ops.pairwise import pairwise_distances
from ..ops.triples import residual_distances, triple_distances
from .interaction import TransAInteraction
from .representations import InPlaceEmbedding, Metric, is_plain_table, start_translations, vectors_of
from .supervision import Supervision


class TransA(ERModel[Tensor, tuple[Tensor, Tensor], Tensor]):
    r"""TransE with an adaptive metric: :math:`-\sqrt{a^T W_r a}`, with :math:`a = |h + r - t|` element-wise.

    Each :math:`W_r` is symmetric and has no negative entry. The optimizer never touches it:
    :class:`TransACallback`, which attaches itself to PyKEEN's training loops, sets it.

    The ``score_*`` methods work in small tiles whatever their ``slice_size``, so they ignore it.

    ---
    name: TransA
    citation:
        author: Xiao
        year: 2015
        link: https://arxiv.org/abs/1509.05490
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 32, "high": 256, "q": 16},
        "metric_start": {"type": "categorical", "choices": ["identity", "ones"]},
        "metric_scale": {"type": float, "low": 0.1, "high": 100.0, "log": True},
        "metric_rate": {"type": float, "low": 0.005, "high": 0.5, "log": True},
    }

    interaction: TransAInteraction
    sparse: bool
    supervision: Supervision

    # `pykeen train` builds its options from these annotations, and fails on Literal or an annotated **kwargs.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: KGInfo,
        embedding_dim: int = 50,
        metric_form: str = "full",
        metric_update: str = "loss",
        metric_start: str = "identity",
        metric_scale: float = 1.0,
        metric_norm: int = 2,
        metric_prior: float = 20.0,
        metric_rate: float = 0.1,
        metric_decay: float = 0.0,
        metric_mirrors: int = 0,
        irreflexive: bool = False,
        power_norm: bool = False,
        sparse: bool = False,
        entity_representations: HintOrType[Representation] = None,
        entity_representations_kwargs: OptionalKwargs = None,
        entity_initializer: Hint[Initializer] = xavier_uniform_,
        entity_constrainer: Hint[Constrainer] = functional.normalize,
        relation_initializer: Hint[Initializer] = None,
        relation_constrainer: Hint[Constrainer] = None,
        metric_initializer: Hint[Initializer] = None,
        regularizer: HintOrType[Regularizer] = None,
        regularizer_kwargs: OptionalKwargs = None,
        **kwargs,  # noqa: ANN003
    ) -> None:
        """Set up the model.

        :param triples_factory: The graph, for its numbers of entities and relations.
        :param embedding_dim: The dimension d.
        :param metric_form: ``"full"``, or ``"diagonal"``: one weight for each dimension, scored by matrix products.
        :param metric_update: How W_r is set: ``"loss"`` weights each triple by how much the loss still cares about
            it, ``"paper"`` is the paper's unweighted form, ``"step"`` follows the loss's gradient from batch to batch,
            ``"once"`` applies the paper's form only when training has ended, as its authors' code does, and
            ``"fixed"`` leaves it alone.
        :param metric_start: The starting matrix: ``"identity"`` (TransE's L2 distance) or ``"ones"`` (its L1).
        :param metric_scale: A factor on the starting matrix, whose norm W_r keeps under all rules but ``"step"``.
        :param metric_norm: The order of that entry-wise norm, 1 or 2.
        :param metric_prior: Under ``"loss"`` and ``"step"``, how many triples the starting matrix counts for.
        :param metric_rate: Under ``"loss"``, the share of W_r that an epoch replaces. Under ``"step"``, a
            batch moves an entry by about 0.04 times this, times ``metric_scale``.
        :param metric_decay: Under ``"step"``, a weight decay that pulls W_r back to the starting matrix. An entry then
            stays within about ``metric_scale / metric_decay`` of its start.
        :param metric_mirrors: How many pairs of dimensions are set aside for symmetric relations. They need self-loops
            among the negatives, as ``negative_sampler="mixed"`` with ``loops`` gives.
        :param irreflexive: Whether, outside training, (h, r, h) gets the lowest score if under 2% of r's triples are
            self-loops.
        :param power_norm: Whether to leave out the root, as the paper does.
        :param sparse: Whether a step touches only the batch's rows. Needs Adagrad, SparseAdam or plain SGD,
            and a loop other than LCWA.
        :param entity_representations: Any one representation of shape (d,), such as text, features or NodePiece, in
            place of the table of vectors. It brings its own initializer and constrainer.
        :param entity_representations_kwargs: Its options, or the table's, such as ``normalizer`` and ``dropout``.
        :param entity_initializer: How the entity vectors start.
        :param entity_constrainer: Applied to the entity vectors after each step, row by row. None leaves them free.
        :param relation_initializer: How the relation vectors start; by default as TransE's do, plus 1 if mirrored.
        :param relation_constrainer: Applied to the relation vectors after each step, row by row.
        :param metric_initializer: A function from the starting :attr:`metric_weights` to those that training
            begins with instead, as in a warm start.
        :param regularizer: For the entity and relation vectors. The paper's is ``"powersum"``.
        :param regularizer_kwargs: Its options, such as the paper's C as ``weight``.
        :param kwargs: Passed to :class:`pykeen.models.ERModel`.
        """
        if isinstance(embedding_dim, bool) or not isinstance(embedding_dim, Integral) or embedding_dim < 1:
            raise ValueError(f"embedding_dim must be a whole number of at least 1, but got {embedding_dim!r}")
        for name, flag in (("power_norm", power_norm), ("sparse", sparse), ("irreflexive", irreflexive)):
            if flag not in (True, False):
                raise ValueError(f"{name} must be True or False, but got {flag!r}")
        rule = MetricRule(
            update=metric_update,
            start=metric_start,
            scale=metric_scale,
            norm=metric_norm,
            prior=metric_prior,
            rate=metric_rate,
            mirrors=metric_mirrors,
            form=metric_form,
            decay=metric_decay,
        )
        dim = int(embedding_dim)
        table = {
            "shape": dim,
            "sparse": bool(sparse),
            "regularizer": regularizer,
            "regularizer_kwargs": regularizer_kwargs,
        }
        entity_options = dict(entity_representations_kwargs or {})
        if entity_representations is None:
            entity_table = dict(table, initializer=entity_initializer, constrainer=entity_constrainer)
            entity_options = entity_table | {"mirrors": rule.mirrors} | entity_options
        else:
            _refuse_table_options(
                sparse=sparse,
                metric_mirrors=rule.mirrors > 0,
                entity_initializer=entity_initializer is not xavier_uniform_,
                entity_constrainer=entity_constrainer not in (None, functional.normalize),
            )
            if not isinstance(entity_representations, Representation) and "embedding_dim" not in entity_options:
                entity_options.setdefault("shape", (dim,))
        metric = Metric(triples_factory.num_relations, dim, rule, metric_initializer)
        relation_initializer = relation_initializer or partial(start_translations, mirrors=rule.mirrors)
        # Before ERModel's constructor, which ends with a call of `post_parameter_update`.
        self.sparse, self.supervision = bool(sparse), Supervision()
        super().__init__(
            triples_factory=triples_factory,
            interaction=TransAInteraction(power_norm=bool(power_norm)),
            entity_representations=InPlaceEmbedding if entity_representations is None else entity_representations,
            entity_representations_kwargs=entity_options,
            relation_representations=[InPlaceEmbedding, metric],
            relation_representations_kwargs=[
                dict(table, initializer=relation_initializer, constrainer=relation_constrainer),
                None,
            ],
            **kwargs,
        )
        entities = self.entity_representations[0]
        if entities.shape != (dim,):
            raise ValueError(f"entity_representations has the shape {entities.shape}, but embedding_dim is {dim}")
        if entities.regularizer is None:
            entities.regularizer = regularizer_resolver.make_safe(regularizer, regularizer_kwargs)
        if irreflexive:
            self.register_buffer("_irreflexive_rows", _irreflexive_rows(triples_factory))

    def extra_repr(self) -> str:
        return "" if self.irreflexive_rows is None else "irreflexive=True"

    @property
    def entity_vectors(self) -> Tensor:
        """The (entities, d) embeddings: a plain table's parameter, or else computed anew each time."""
        return _vectors(self.entity_representations[0])

    @property
    def relation_vectors(self) -> Tensor:
        """The (relations, d) translations. With inverse triples, row 2r is relation r and row 2r + 1 its inverse."""
        return _vectors(self.relation_representations[0])

    @property
    def metric(self) -> Metric:
        """The representation that holds W."""
        _, metric = self.relation_representations  # Several times quicker than an index, and asked for very often.
        return cast(Metric, metric)

    @property
    def metric_matrices(self) -> Tensor:
        """The (relations, d, d) matrices W_r, in the same order. A diagonal model builds them anew each time."""
        return self.metric()

    @property
    def metric_weights(self) -> Tensor:
        """W as it is stored: the matrices, or for a diagonal model their (relations, d) diagonals."""
        return self.metric.matrices

    @property
    def irreflexive_rows(self) -> Tensor | None:
        """With ``irreflexive=True``, which relations' self-loops come last, in the same order."""
        return self._buffers.get("_irreflexive_rows")

    @property
    def metric_rule(self) -> MetricRule:
        """The ``metric_*`` options."""
        return self.metric.rule

    @property
    def device(self) -> torch.device:
        """Where the model lives. PyKEEN asks several times a step, and would walk all modules to find out."""
        return self.metric_weights.device

    @property
    def num_parameters(self) -> int:
        """How many numbers training sets. PyKEEN would leave out W, which is a buffer."""
        return super().num_parameters + self.metric_weights.numel()

    @property
    def num_parameter_bytes(self) -> int:
        """How many bytes those take."""
        return super().num_parameter_bytes + self.metric_weights.nbytes

    def eval(self) -> Self:
        """Leave training mode. PyKEEN asks before each prediction, and setting it anew costs as much as scoring."""
        return super().eval() if any(module.training for module in self.modules()) else self

    def forward(
        self,
        h_indices: Tensor,
        r_indices: Tensor,
        t_indices: Tensor,
        slice_size: int | None = None,
        slice_dim: int = 0,
        *,
        mode: InductiveMode | None = None,
    ) -> Tensor:
        """Score ids whose shapes broadcast."""
        device = self.device
        h_indices, r_indices, t_indices = h_indices.to(device), r_indices.to(device), t_indices.to(device)
        if all(map(is_plain_table, self._entity_and_relation())):
            distances = self._distances_from_tables(h_indices, r_indices, t_indices)
        else:
            distances = self._distances_from_representations(h_indices, r_indices, t_indices)
        scores = self._to_scores(distances, mode)
        return self._put_loops_last(scores, h_indices, r_indices, t_indices)

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        """Score (n, 3) triples, as (n, 1)."""
        return self.forward(hrt_batch[:, 0:1], hrt_batch[:, 1:2], hrt_batch[:, 2:3], mode=mode)

    def score_t(
        self,
        hr_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        tails: Tensor | None = None,
    ) -> Tensor:
        """Score (b, 2) pairs with all tails, or with the ids ``tails`` of shape (n,) or (b, n), as (b, n)."""
        heads, relations = hr_batch.unbind(dim=1)
        if tails is not None and tails.ndim > 1:
            return self.forward(heads[:, None], relations[:, None], tails, mode=mode)
        entity, relation = self._entity_and_relation()
        scores = self._score_pairs(entity(heads) + relation(relations), relations, entity(tails), mode)
        return self._put_loops_last(scores, heads[:, None], relations[:, None], tails)

    def score_h(
        self,
        rt_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        heads: Tensor | None = None,
    ) -> Tensor:
        """Score (b, 2) pairs with all heads, or with the ids ``heads`` of shape (n,) or (b, n), as (b, n)."""
        relations, tails = rt_batch.unbind(dim=1)
        if heads is not None and heads.ndim > 1:
            return self.forward(heads, relations[:, None], tails[:, None], mode=mode)
        entity, relation = self._entity_and_relation()
        scores = self._score_pairs(entity(tails) - relation(relations), relations, entity(heads), mode)
        return self._put_loops_last(scores, tails[:, None], relations[:, None], heads)

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        """Score (b, 2) pairs with all relations, or with the ids ``relations`` of shape (n,) or (b, n), as (b, n)."""
        heads, tails = ht_batch.unbind(dim=1)
        if relations is not None and relations.ndim > 1:
            return self.forward(heads[:, None], relations, tails[:, None], mode=mode)
        entity, relation = self._entity_and_relation()
        ids = torch.arange(self.num_relations, device=self.device) if relations is None else relations
        # The matrix goes with the query, so here the relations ask and the pairs answer.
        scores = self._score_pairs(relation(relations), ids, entity(tails) - entity(heads), mode).T.contiguous()
        return self._put_loops_last(scores, heads[:, None], ids, tails[:, None])

    def collect_regularization_term(self) -> Tensor:
        """Return the regularizers' term. Every PyKEEN training step asks for it, so unsupervised ones stop here."""
        if self._must_adapt():
            self.supervision.require()
        return super().collect_regularization_term()

    def post_parameter_update(self) -> None:
        """Apply the constrainers."""
        super().post_parameter_update()
        if self.training and self.metric_rule.update != "fixed":
            self.supervision.note_step(self)

    def _entity_and_relation(self) -> tuple[Representation, Representation]:
        (entity,), (relation, _) = self.entity_representations, self.relation_representations
        return entity, relation

    def _distances_from_tables(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        entity, relation = cast(tuple[InPlaceEmbedding, InPlaceEmbedding], self._entity_and_relation())
        if self.training and torch.is_grad_enabled():
            entity.regularize(heads)
            relation.regularize(relations)
            entity.regularize(tails)
        ids = torch.stack(torch.broadcast_tensors(heads, relations, tails))
        tensors = entity.weight, relation.weight, self.metric_weights
        distances = triple_distances(*tensors, ids.view(3, -1).T, self._metric_gradient(), self.sparse)
        return distances.view(ids.shape[1:])

    def _distances_from_representations(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        entity, relation = self._entity_and_relation()
        residuals = entity(heads) + relation(relations) - entity(tails)
        *shape, dim = residuals.shape
        rows = relations.expand(shape).flatten()
        distances = residual_distances(residuals.reshape(-1, dim), rows, self.metric_weights, self._metric_gradient())
        return distances.view(shape)

    def _score_pairs(self, queries: Tensor, rows: Tensor, candidates: Tensor, mode: InductiveMode | None) -> Tensor:
        metric, gradient = self.metric_weights, self._metric_gradient()
        # Under autocast, a representation with layers of its own answers in half precision.
        queries, rows, candidates = queries.to(metric), rows.to(metric.device), candidates.to(metric)
        distances = pairwise_distances(queries, rows, metric, candidates, gradient, num_entities=self.num_entities)
        return self._to_scores(distances, mode)

    def _put_loops_last(self, scores: Tensor, entities: Tensor, rows: Tensor, others: Tensor | None) -> Tensor:
        """Apply the irreflexive rule to the scores of ids that broadcast. No `others` stands for all entities."""
        # In training a stray self-loop among the positives would make the loss infinite.
        if self.irreflexive_rows is None or self.training:
            return scores
        device = scores.device
        others = torch.arange(self.num_entities, device=device) if others is None else others.to(device)
        loops = (entities.to(device) == others) & self.irreflexive_rows[rows.to(device)]
        # Not -inf, which PyKEEN's evaluator would leave out of the number of candidates.
        return scores.masked_fill(loops, torch.finfo(scores.dtype).min)

    def _metric_gradient(self) -> Tensor | None:
        """Return the tensor to which a backward pass through scores made now adds dLoss/dW, if any."""
        return self.supervision.metric_gradient if self._must_adapt() else None

    def _to_scores(self, distances: Tensor, mode: InductiveMode | None) -> Tensor:
        if mode is not None:
            raise ValueError(f"TransA does not support the inductive mode {mode!r}")
        if self._must_adapt() and not torch_is_recording():
            self.supervision.watch(distances, self)
        return to_scores(distances, self.interaction.power_norm)

    def _must_adapt(self) -> bool:
        return self.training and torch.is_grad_enabled() and self.metric_rule.update != "fixed"


def find_transas(model: nn.Module) -> list[TransA]:
    """Return the model if it is a TransA, and all those that it wraps."""
    return [module for module in model.modules() if isinstance(module, TransA)]


def _vectors(representation: Representation) -> Tensor:
    if is_plain_table(representation):
        return cast(InPlaceEmbedding, representation).weight
    return vectors_of(representation)


def _refuse_table_options(**given: bool) -> None:
    for name, is_given in given.items():
        if is_given:
            raise ValueError(f"{name} is for TransA's own table of entities. Leave it out with entity_representations.")


def _irreflexive_rows(graph: KGInfo) -> Tensor:
    """Given only the graph's sizes, every relation counts as irreflexive until a saved state is loaded."""
    triples = graph.mapped_triples if isinstance(graph, CoreTriplesFactory) else torch.empty(0, 3, dtype=torch.long)
    if graph.create_inverse_triples:
        triples = both_directions(triples)
    return irreflexive_relations(triples, graph.num_relations)


model_resolver.register(TransA, raise_on_conflict=False)
