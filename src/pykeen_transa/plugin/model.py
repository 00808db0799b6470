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
from pykeen.triples import KGInfo
from pykeen.typing import Constrainer, InductiveMode, Initializer
from torch import Tensor
from torch.nn import functional

from ..core.formula import to_scores
from ..core.update import MetricRule
from ..ops.pairwise import pairwise_distances
from ..ops.triples import triple_distances
from .interaction import TransAInteraction
from .representations import Metric, Table, start_translations
from .supervision import Supervision


class TransA(ERModel[Tensor, tuple[Tensor, Tensor], Tensor]):
    r"""TransE with an adaptive metric: :math:`-\sqrt{a^T W_r a}`, with :math:`a = |h + r - t|` element-wise.

    Each :math:`W_r` is symmetric and has no negative entry. The optimizer never touches it:
    :class:`TransACallback`, which attaches itself to PyKEEN's training loops, sets it after each epoch.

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
        metric_update: str = "loss",
        metric_start: str = "identity",
        metric_scale: float = 1.0,
        metric_norm: int = 2,
        metric_prior: float = 20.0,
        metric_rate: float = 0.1,
        metric_mirrors: int = 0,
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
        :param metric_update: How W_r is set: ``"loss"`` weights each triple by how much the loss still cares about
            it, ``"paper"`` is the paper's unweighted form, and ``"fixed"`` leaves it alone.
        :param metric_start: The starting matrix: ``"identity"`` (TransE's L2 distance) or ``"ones"`` (its L1).
        :param metric_scale: A factor on the starting matrix, whose norm every W_r keeps.
        :param metric_norm: The order of that entry-wise norm, 1 or 2.
        :param metric_prior: Under ``"loss"``, how many triples the starting matrix counts for.
        :param metric_rate: Under ``"loss"``, the share of W_r that an epoch replaces.
        :param metric_mirrors: How many pairs of dimensions are set aside for symmetric relations. They need self-loops
            among the negatives, as ``negative_sampler="mixed"`` with ``loops`` gives.
        :param power_norm: Whether to leave out the root, as the paper does.
        :param sparse: Whether a step touches only the batch's rows. Needs sLCWA and Adagrad, SparseAdam or plain SGD.
        :param entity_initializer: How the entity vectors start.
        :param entity_constrainer: Applied to the entity vectors after each step, row by row. None leaves them free.
        :param relation_initializer: How the relation vectors start; by default as TransE's do, plus 1 if mirrored.
        :param relation_constrainer: Applied to the relation vectors after each step, row by row.
        :param metric_initializer: A function from the (relations, d, d) starting matrices to those that training
            begins with instead, as in a warm start.
        :param regularizer: For the entity and relation vectors. The paper's is ``"powersum"``.
        :param regularizer_kwargs: Its options, such as the paper's C as ``weight``.
        :param kwargs: Passed to :class:`pykeen.models.ERModel`.
        """
        if isinstance(embedding_dim, bool) or not isinstance(embedding_dim, Integral) or embedding_dim < 1:
            raise ValueError(f"embedding_dim must be a whole number of at least 1, but got {embedding_dim!r}")
        for name, flag in (("power_norm", power_norm), ("sparse", sparse)):
            if flag not in (True, False):
                raise ValueError(f"{name} must be True or False, but got {flag!r}")
        rule = MetricRule(
            metric_update, metric_start, metric_scale, metric_norm, metric_prior, metric_rate, metric_mirrors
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
        """The (relations, d, d) matrices W_r, in the same order."""
        return self.relation_representations[1].matrices  # type: ignore[return-value]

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
        distances = triple_distances(vectors, self.relation_vectors, self.metric_matrices, flat, sums, self.sparse)
        return self._to_scores(distances, mode).view(triples.shape[:-1])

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
        return self._score_pairs(entity(heads) + relation(relations), relations, entity(tails), mode)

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
        return self._score_pairs(entity(tails) - relation(relations), relations, entity(heads), mode)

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
        return self._score_pairs(relation(relations), ids, entity(tails) - entity(heads), mode).T.contiguous()

    def collect_regularization_term(self) -> Tensor:
        """Return the regularizers' term. Every PyKEEN training step asks for it, so unsupervised ones stop here."""
        if self._must_adapt():
            self.supervision.require()
        return super().collect_regularization_term()

    def _score_pairs(self, queries: Tensor, ids: Tensor, candidates: Tensor, mode: InductiveMode | None) -> Tensor:
        distances = pairwise_distances(queries, ids.to(queries.device), self.metric_matrices, candidates, self._sums())
        return self._to_scores(distances, mode)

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


model_resolver.register(TransA, raise_on_conflict=False)
