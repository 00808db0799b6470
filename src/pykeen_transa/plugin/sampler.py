"""A negative sampler for translation models."""

from typing import Any

import torch
from pykeen.sampling import NegativeSampler, negative_sampler_resolver
from torch import Tensor

from ..core.inverses import both_directions, row_of


class MixedNegativeSampler(NegativeSampler):
    """Mixes uniform negatives, typed ones and self-loops; ``negative_sampler="mixed"``.

    A translation model puts a symmetric relation's vector near 0, so the query's own entity beats every true answer.
    Uniform sampling almost never shows it that mistake. TransA, unlike TransE, can learn to avoid it.
    """

    def __init__(
        self, *, mapped_triples: Tensor, side: str = "bernoulli", typed: float = 0.0, loops: float = 0.0, **kwargs: Any
    ) -> None:
        """Set up the sampler.

        :param mapped_triples: The training triples.
        :param side: What to replace: ``"tail"`` (enough with inverse triples), ``"both"`` equally often, or
            ``"bernoulli"``, which prefers the side that is less likely to give a true triple.
        :param typed: The share of replacements that come from the entities seen on that side of the relation.
        :param loops: The share of positives that get the self-loop of their kept entity as one of their negatives.
        :param kwargs: Passed to :class:`pykeen.sampling.NegativeSampler`.
        """
        super().__init__(mapped_triples=mapped_triples, **kwargs)
        if side not in ("bernoulli", "both", "tail"):
            raise ValueError(f"side must be 'bernoulli', 'both' or 'tail', but got {side!r}")
        for name, share in (("typed", typed), ("loops", loops)):
            if not 0 <= share <= 1:
                raise ValueError(f"{name} must be a share from 0 to 1, but got {share!r}")
        self.typed, self.loops = typed, loops
        # A relation's pool holds its distinct tails, and its inverse's pool its distinct heads.
        _, pools, entities = both_directions(mapped_triples).unbind(dim=1)
        codes = (pools * self.num_entities + entities).unique()
        self.members = codes % self.num_entities
        self.sizes = (codes // self.num_entities).bincount(minlength=2 * self.num_relations)
        self.starts = self.sizes.cumsum(0) - self.sizes
        tails, heads = self.sizes.view(-1, 2).clamp_min(1).unbind(dim=1)
        shares = {"bernoulli": tails / (tails + heads), "both": torch.tensor(0.5), "tail": torch.tensor(0.0)}
        self.head_share = shares[side].expand(self.num_relations)

    def corrupt_batch(self, positive_batch: Tensor) -> Tensor:
        """Return ``(*batch, num_negs_per_pos, 3)`` negatives, each with one entity replaced."""
        heads, relations, tails = positive_batch.unsqueeze(-2).unbind(dim=-1)
        shape = (*positive_batch.shape[:-1], self.num_negs_per_pos)
        at_head = torch.rand(shape) < self.head_share[relations]
        old = torch.where(at_head, heads, tails)
        new = uniform = (old + torch.randint(1, max(2, self.num_entities), shape)) % self.num_entities
        if self.typed:
            pools = torch.where(at_head, row_of(relations, inverse=True), row_of(relations))
            members = self.members[self.starts[pools] + torch.randint(2**62, shape) % self.sizes[pools]]
            new = torch.where((torch.rand(shape) < self.typed) & (members != old), members, uniform)
        if self.loops:
            chosen = (torch.rand(heads.shape) < self.loops) & (heads != tails)
            new[..., :1] = torch.where(chosen, heads + tails - old[..., :1], new[..., :1])
        columns = torch.where(at_head, new, heads), relations.expand(shape), torch.where(at_head, tails, new)
        return torch.stack(columns, dim=-1)


negative_sampler_resolver.register(MixedNegativeSampler, raise_on_conflict=False)
