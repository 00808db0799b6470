"""The search for a PyKEEN model of any other kind, which has to score every candidate."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .dense import batch_size
from .known import LeftOut
from .offsets import ScoreOffsets
from .problem import Direction
from .solve import Progress

#: Most of PyKEEN's interactions hold a vector for each pair of a query and a candidate, so they get few at a time.
_PAIRS = 2**16


@dataclass(frozen=True)
class ModelSearch:
    """Like `Search`, with the model in place of its numbers, and the candidates' ids in place of their vectors."""

    model: Any
    anchors: Tensor
    directions: tuple[Direction, ...]
    candidates: Tensor
    left_out: LeftOut
    offsets: ScoreOffsets | None

    def scores(self, queries: Tensor) -> Tensor:
        """Return some queries' scores for all candidates. A forbidden self-loop has -inf."""
        parts = queries.split(max(1, _PAIRS // self.model.num_entities))
        scores = torch.cat([self._model_scores(part)[:, self.candidates] for part in parts])
        if self.offsets is not None:
            offsets = self.offsets[queries]
            scores = offsets.scale[:, None] * scores + offsets.dense()
        return scores.masked_fill(self.left_out[queries].loop_mask(), -torch.inf)

    def count_better(self, truths: Tensor, progress: Progress | None) -> Tensor:
        """See `solve.count_better`."""
        parts = []
        for queries in torch.arange(len(truths), device=truths.device).split(batch_size(self.left_out)):
            scores, known = self.scores(queries), self.left_out.known[queries].mask(len(self.candidates))
            true_scores = scores.gather(1, truths[queries, None])
            ahead = scores > true_scores, scores >= true_scores
            counts = [(better & among).sum(dim=1) for among in (~known, known) for better in ahead]
            parts.append(torch.stack(counts, dim=1).view(-1, 2, 2))
            if progress is not None:
                progress(len(queries))
        return torch.cat(parts)

    def _model_scores(self, queries: Tensor) -> Tensor:
        anchors, by_direction = self.anchors[queries], []
        for rows, sign in self.directions:
            if sign > 0:
                by_direction.append(self.model.score_t(torch.stack([anchors, rows[queries]], dim=1)))
            else:
                by_direction.append(self.model.score_h(torch.stack([rows[queries], anchors], dim=1)))
        scores = torch.stack(by_direction).mean(dim=0).float()
        if scores.isnan().any():  # Comparisons with NaN would win every query rank 1.
            raise RuntimeError("The model gives scores of NaN: its training diverged.")
        return scores
