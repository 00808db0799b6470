"""The TransA model."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import torch
from class_resolver import Hint, HintOrType, OptionalKwargs
from pykeen.models import ERModel, model_resolver
from pykeen.nn.init import xavier_uniform_
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory, KGInfo
from pykeen.typing import Constrainer, InductiveMode, Initializer
from torch import Tensor
from torch.nn import functional

from ..core.formula import to_scores
from ..core.inverses import both_directions
from ..core.irreflexive import irreflexive_relations
from ..core.update import MetricRule
from ..ops import diagonal
from ..ops.pairwise import pairwise_distances
from ..ops.triples import triple_distances
from .interaction import TransAInteraction
from .representations import Metric, Table, start_translations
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
        "embedding_dim": {"type": int, "low": 32, "high": 128, "q": 16},
        "metric_start": {"type": "categorical", "choices": ["identity", "ones"]},
        "metric_rate": {"type": float, "low": 0.03, "high": 0.3, "log": True},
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
        metric_mirrors: int = 0,
        irreflexive: bool = False,
        power_norm: bool = False,
        sparse: bool = False,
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
            and ``"fixed"`` leaves it alone.
        :param metric_start: The starting matrix: ``"identity"`` (TransE's L2 distance) or ``"ones"`` (its L1).
        :param metric_scale: A factor on the starting matrix, whose norm W_r keeps under ``"loss"`` and ``"paper"``.
        :param metric_norm: The order of that entry-wise norm, 1 or 2.
        :param metric_prior: Under ``"loss"`` and ``"step"``, how many triples the starting matrix counts for.
        :param metric_rate: Under ``"loss"``, the share of W_r that an epoch replaces. Under ``"step"``, a
            batch moves an entry by about 0.04 times this, times ``metric_scale``.
        :param metric_mirrors: How many pairs of dimensions are set aside for symmetric relations. They need self-loops
            among the negatives, as ``negative_sampler="mixed"`` with ``loops`` gives.
        :param irreflexive: Whether, outside training, (h, r, h) gets the lowest score if under 2% of r's triples are
            self-loops.
        :param power_norm: Whether to leave out the root, as the paper does.
        :param sparse: Whether a step touches only the batch's rows. Needs Adagrad, SparseAdam or plain SGD,
            and a loop other than LCWA.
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
        )
        table = {
            "shape": int(embedding_dim),
            "sparse": bool(sparse),
            "regularizer": regularizer,
            "regularizer_kwargs": regularizer_kwargs,
        }
        metric = Metric(triples_factory.num_relations, int(embedding_dim), rule, metric_initializer)
        relation_initializer = relation_initializer or partial(start_translations, mirrors=rule.mirrors)
        super().__init__(
            triples_factory=triples_factory,
            interaction=TransAInteraction(power_norm=bool(power_norm)),
            entity_representations=Table,
            entity_representations_kwargs=dict(
                table, initializer=entity_initializer, constrainer=entity_constrainer, mirrors=rule.mirrors
            ),
            relation_representations=[Table, metric],
            relation_representations_kwargs=[
                dict(table, initializer=relation_initializer, constrainer=relation_constrainer),
                None,
            ],
            **kwargs,
        )
        self.sparse = bool(sparse)
        self.supervision = Supervision()
        if irreflexive:
            self.register_buffer("_irreflexive_rows", _irreflexive_rows(triples_factory))

    def extra_repr(self) -> str:
        return "" if self.irreflexive_rows is None else "irreflexive=True"

    @property
    def entity_vectors(self) -> Tensor:
        """The (entities, d) embeddings."""
        return self.entity_representations[0].weight  # type: ignore[return-value]

    @property
    def relation_vectors(self) -> Tensor:
        """The (relations, d) translations. With inverse triples, row 2r is relation r and row 2r + 1 its inverse."""
        return self.relation_representations[0].weight  # type: ignore[return-value]

    @property
    def metric_matrices(self) -> Tensor:
        """The (relations, d, d) matrices W_r, in the same order. A diagonal model builds them anew each time."""
        return self.relation_representations[1]._plain_forward()

    @property
    def metric_weights(self) -> Tensor:
        """W as it is stored: the matrices, or for a diagonal model their (relations, d) diagonals."""
        return self.relation_representations[1].matrices  # type: ignore[return-value]

    @property
    def irreflexive_rows(self) -> Tensor | None:
        """With ``irreflexive=True``, which relations' self-loops come last, in the same order."""
        return self._buffers.get("_irreflexive_rows")

    @property
    def metric_rule(self) -> MetricRule:
        """The ``metric_*`` options."""
        return self.relation_representations[1].rule  # type: ignore[return-value]

    @property
    def device(self) -> torch.device:
        """Where the model lives. PyKEEN asks several times a step, and would walk all modules to find out."""
        return self.entity_vectors.device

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
        triples = torch.stack(torch.broadcast_tensors(h_indices, r_indices, t_indices), dim=-1)
        if self.training and torch.is_grad_enabled():
            entities, relations = self.entity_representations[0], self.relation_representations[0]
            for table, ids in ((entities, h_indices), (relations, r_indices), (entities, t_indices)):
                table.regularize(ids)  # type: ignore[operator]
        sums, vectors = self._sums(), self.entity_vectors
        flat = triples.view(-1, 3).to(vectors.device)
        if self.metric_rule.form == "diagonal":
            heads, tails = functional.embedding(flat[:, ::2].T, vectors, sparse=self.sparse)
            residuals = heads + functional.embedding(flat[:, 1], self.relation_vectors, sparse=self.sparse) - tails
            distances = diagonal.residual_distances(residuals, flat[:, 1], self.metric_weights, sums)
        else:
            distances = triple_distances(vectors, self.relation_vectors, self.metric_weights, flat, sums, self.sparse)
        scores = self._to_scores(distances, mode).view(triples.shape[:-1])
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
        entity, relation = self.entity_representations[0], self.relation_representations[0]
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
        entity, relation = self.entity_representations[0], self.relation_representations[0]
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
        entity, relation = self.entity_representations[0], self.relation_representations[0]
        ids = torch.arange(self.num_relations) if relations is None else relations
        # The matrix goes with the query, so here the relations ask and the pairs answer.
        scores = self._score_pairs(relation(relations), ids, entity(tails) - entity(heads), mode).T.contiguous()
        return self._put_loops_last(scores, heads[:, None], ids, tails[:, None])

    def collect_regularization_term(self) -> Tensor:
        """Return the regularizers' term. Every PyKEEN training step asks for it, so unsupervised ones stop here."""
        if self._must_adapt():
            self.supervision.require()
        return super().collect_regularization_term()

    def _score_pairs(self, queries: Tensor, ids: Tensor, candidates: Tensor, mode: InductiveMode | None) -> Tensor:
        pairwise = pairwise_distances if self.metric_rule.form == "full" else diagonal.pairwise_distances
        distances = pairwise(queries, ids.to(queries.device), self.metric_weights, candidates, self._sums())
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

    def _sums(self) -> Tensor | None:
        """Return the sums that a backward pass through scores made now adds to, if any."""
        return self.supervision.sums if self._must_adapt() else None

    def _to_scores(self, distances: Tensor, mode: InductiveMode | None) -> Tensor:
        if mode is not None:
            raise ValueError(f"TransA does not support the inductive mode {mode!r}")
        if self._must_adapt():
            self.supervision.watch(distances, self.relation_vectors)
        return to_scores(distances, self.interaction.power_norm)

    def _must_adapt(self) -> bool:
        return self.training and torch.is_grad_enabled() and self.metric_rule.update != "fixed"


def _irreflexive_rows(graph: KGInfo) -> Tensor:
    """Given only the graph's sizes, every relation counts as irreflexive until a saved state is loaded."""
    triples = graph.mapped_triples if isinstance(graph, CoreTriplesFactory) else torch.empty(0, 3, dtype=torch.long)
    if graph.create_inverse_triples:
        triples = both_directions(triples)
    return irreflexive_relations(triples, graph.num_relations)


model_resolver.register(TransA, raise_on_conflict=False)
