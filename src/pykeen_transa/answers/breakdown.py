"""Link prediction overall, per relation and per category, raw and filtered, from one ranking pass."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import directed
from ..core.tables import AnyModel
from ..graph.labels import Labels, is_among, only_seen
from ..graph.overlap import have_twins
from ..graph.splits import no_triples
from ..progress import progress_bar
from ..search.engine import QueryEngine
from ..search.known import AnswerIndex
from .baselines import neighbour_ranks, popularity_ranks
from .presenting import name_columns
from .scorer import Scorer

_METRICS = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10", "mean_rank")
#: Progress shows after this many seconds.
_QUIET = 2


@dataclass(frozen=True)
class Breakdown:
    """Realistic ranks under the standard protocol, and tables of them."""

    #: A row per triple and side: ``head``, ``relation``, ``tail`` and any names, ``category``, ``side``, the ``raw``
    #: and ``filtered`` ranks, and the filtered rank by ``popularity``: how often each candidate stands on that side.
    #: ``entities`` is ``new`` if one of the two has no training triple, and else ``known``.
    #: ``twin`` marks a triple that training states backwards or in another relation, which gives it away.
    ranks: pd.DataFrame
    #: How many triples could not be ranked, because the model does not know one of their labels.
    unseen: int
    #: How many triples were left out, because the model trained on them.
    trained: int = 0
    #: The (n, 3) ids of the triples that were ranked.
    triples: Tensor = field(default_factory=no_triples)

    @classmethod
    def of(
        cls,
        model: AnyModel | Scorer,
        triples: Tensor,
        known: Tensor,
        labels: Labels,
        progress: bool = False,
        neighbours: bool = False,
    ) -> Self:
        """Rank the heads and tails of (n, 3) triples. The `known` triples are filtered, and decide the categories.

        A model ranks as in PyKEEN, and popularity is then counted on the other known triples.

        :param neighbours: Whether to add the filtered ranks by the votes of entities with shared ``neighbours``.
        """
        seen = only_seen(triples)
        if not len(seen):
            raise ValueError(f"There is nothing to rank: none of the {len(triples)} triples has only known labels")
        scorer = model if isinstance(model, Scorer) else Scorer.of(model, known[~is_among(known, seen)])
        engine, both_sides = scorer.engine(torch.cat([known, seen])), seen.repeat(2, 1)
        columns = {
            **labels.decode(both_sides),
            "category": categories(engine.known)[both_sides[:, 1].numpy()],
            "side": np.repeat(["head", "tail"], len(seen)),
            "entities": np.tile(np.where(scorer.graph.degrees()[seen[:, ::2]].all(axis=1), "known", "new"), 2),
            "twin": np.tile(have_twins(seen, scorer.triples, len(labels.relations)).numpy(), 2),
        }
        queries = torch.cat([directed(seen, inverse=True), directed(seen)])
        ranks = _ranks(scorer, engine, queries, progress)
        if neighbours:
            ranks["neighbours"] = neighbour_ranks(scorer.graph, queries, engine.known, ranks["popularity"])
        return cls(
            pd.DataFrame(columns | ranks | name_columns(labels, both_sides)), len(triples) - len(seen), triples=seen
        )

    def table(self, by: str | None = None) -> pd.DataFrame:
        """Return the metrics for heads, tails and both: overall, or ``by`` relation, category or entities.

        Overall, a triple that could not be ranked is a miss, though it has no part in the mean rank.
        """
        if by not in (None, "relation", "category", "entities"):
            raise ValueError(f"by must be 'relation', 'category', 'entities' or None, but got {by!r}")
        missed = pd.DataFrame({"side": np.repeat(["head", "tail"], self.unseen if by is None else 0)})
        ranks = pd.concat([self.ranks, missed])
        ranks = pd.concat([ranks, ranks.assign(side="both")], ignore_index=True)
        keys = ["side"] if by is None else [by, "side"]
        metrics: dict[str, pd.Series] = {}
        for prefix, column in (("", "filtered"), ("raw_", "raw"), ("popularity_", "popularity")):
            values = ranks[column]
            hits = {f"{prefix}hits_at_{k}": values <= k for k in (1, 3, 10)}
            metrics |= {f"{prefix}mrr": (1 / values).fillna(0), **hits, f"{prefix}mean_rank": values}
        if "neighbours" in ranks:
            metrics["neighbours_mrr"] = (1 / ranks["neighbours"]).fillna(0)
        groups = ranks.assign(**metrics).groupby(keys)
        return groups.size().to_frame("queries").join(groups[list(metrics)].mean()).reset_index()

    def summary(self) -> dict[str, float]:
        """Return the filtered metrics over both sides, and those of popularity.

        Where some triples have a twin in training, ``mrr_without_twins`` is that of the others.
        """
        both = self.table().set_index("side").loc["both"]
        metrics = {name: float(both[name]) for name in (*_METRICS, *(f"popularity_{each}" for each in _METRICS))}
        others = self.ranks.loc[~self.ranks["twin"], "filtered"]
        if 0 < len(others) < len(self.ranks):
            metrics["mrr_without_twins"] = float((1 / others).sum() / (len(others) + 2 * self.unseen))
        twins = (len(self.ranks) - len(others)) // 2
        return metrics | {"triples": len(self.ranks) // 2, "unseen": self.unseen, "twins": twins}

    def behind_popularity(self) -> list[str]:
        """Return the relations whose MRR is no higher than popularity's, the furthest behind first. 1 is not behind."""
        table = self.table("relation").query("side == 'both' and mrr <= popularity_mrr and mrr < 1")
        return table["relation"][(table["mrr"] - table["popularity_mrr"]).sort_values(kind="stable").index].tolist()


def _ranks(scorer: Scorer, engine: QueryEngine, queries: Tensor, progress: bool) -> dict[str, np.ndarray]:
    raw, filtered = torch.empty(2, len(queries), dtype=torch.float64)
    with progress_bar("Ranking", len(queries), "query", progress, _QUIET) as bar:
        for numbers, offsets in scorer.batches(engine, queries):
            found = engine.ranks(queries[numbers], offsets=offsets, progress=bar.update)
            raw[numbers], filtered[numbers] = (each.realistic.cpu().double() for each in found)
    popularity = popularity_ranks(scorer.graph, queries, engine.known)
    return {"raw": raw.numpy(), "filtered": filtered.numpy(), "popularity": popularity}


def categories(known: AnswerIndex) -> np.ndarray:
    """Return each relation's category, such as 1-N. A side is N from 1.5 partners on average, as in the literature."""
    tails, heads = np.where(known.mean_answers() >= 1.5, "N", "1").astype(object).reshape(-1, 2).T
    return heads + "-" + tails
