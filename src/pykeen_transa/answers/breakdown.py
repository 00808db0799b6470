"""Link prediction overall, per relation and per category, raw and filtered, from one ranking pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..graph.labels import Labels, only_seen
from ..plugin.model import TransA
from ..plugin.queries import rank


@dataclass(frozen=True)
class Breakdown:
    """Realistic ranks under the standard protocol, and tables of them."""

    #: A row per triple and side: ``relation``, ``category``, ``side``, and the ``raw`` and ``filtered`` ranks.
    ranks: pd.DataFrame
    #: How many triples could not be ranked, because the model does not know one of their labels.
    unseen: int
    #: How many triples were left out, because the model trained on them.
    trained: int = 0

    @classmethod
    def of(cls, model: TransA, triples: Tensor, known: Tensor, labels: Labels) -> Self:
        """Rank the heads and tails of (n, 3) triples. The `known` triples are filtered, and decide the categories."""
        seen = only_seen(triples)
        if not len(seen):
            raise ValueError(f"There is nothing to rank: none of the {len(triples)} triples has only known labels")
        relations = seen[:, 1].numpy()
        category = categories(torch.cat([known, seen]), len(labels.relations))[relations]
        sides = []
        for side in ("head", "tail"):
            raw, filtered = (each.realistic.cpu().double().numpy() for each in rank(model, seen, side, known))
            columns = {"relation": labels.relations[relations], "category": category, "side": side}
            sides.append(pd.DataFrame(columns | {"raw": raw, "filtered": filtered}))
        return cls(pd.concat(sides, ignore_index=True), len(triples) - len(seen))

    def table(self, by: str | None = None) -> pd.DataFrame:
        """Return the metrics for heads, tails and both: overall, or ``by`` ``"relation"`` or ``"category"``."""
        if by not in (None, "relation", "category"):
            raise ValueError(f"by must be 'relation', 'category' or None, but got {by!r}")
        ranks = pd.concat([self.ranks, self.ranks.assign(side="both")])
        keys = ["side"] if by is None else [by, "side"]
        metrics: dict[str, pd.Series] = {}
        for prefix, values in (("", ranks["filtered"]), ("raw_", ranks["raw"])):
            hits = {f"{prefix}hits_at_{k}": values <= k for k in (1, 3, 10)}
            metrics |= {f"{prefix}mrr": 1 / values, **hits, f"{prefix}mean_rank": values}
        groups = ranks.assign(**metrics).groupby(keys)
        return groups.size().to_frame("queries").join(groups[list(metrics)].mean()).reset_index()

    def summary(self) -> dict[str, float]:
        """Return the filtered metrics over both sides."""
        both = self.table().set_index("side").loc["both"]
        metrics = {name: float(both[name]) for name in ("mrr", "hits_at_1", "hits_at_3", "hits_at_10", "mean_rank")}
        return metrics | {"triples": len(self.ranks) // 2, "unseen": self.unseen}


def categories(triples: Tensor, relations: int) -> np.ndarray:
    """Return each relation's category, such as 1-N. A side is N from 1.5 partners on average, as in the literature."""
    frame = pd.DataFrame(triples.numpy(), columns=["head", "relation", "tail"]).drop_duplicates()
    groups = frame.groupby("relation")
    heads, tails = (
        np.where((groups.size() / groups[other].nunique()).reindex(range(relations)) >= 1.5, "N", "1").astype(object)
        for other in ("tail", "head")
    )
    return heads + "-" + tails
