"""Whether the probabilities hold against facts that were added later."""

import pandas as pd
import torch
from torch import Tensor

from ..graph.labels import COLUMNS, is_among, only_seen
from . import discovery, prediction
from .fitted import Fitted
from .negatives import sample

#: About the most queries behind each row. In a larger graph the heads are a sample.
_QUERIES = 30_000
#: The length of the graph-wide list, and of each new entity's.
_DISCOVERIES, _ANSWERS = 1000, 10


def check_promises(fitted: Fitted, later: Tensor, progress: bool) -> pd.DataFrame:
    """Return the sum of the best answers' probabilities beside how many of them are among the (n, 3) later facts."""
    later = only_seen(later)
    later, degrees = later[~is_among(later, fitted.splits.known)], torch.from_numpy(fitted.scorer.graph.degrees())
    is_new, lists = degrees[later[:, ::2]] == 0, {}
    if len(among_known := later[~is_new.any(dim=1)]):
        lists["known"] = _discoveries(fitted, among_known[:, 1].unique(), degrees.nonzero()[:, 0], progress)
    if is_new.any():
        lists["new"] = pd.concat(_answers(fitted, later[is_new[:, side]], side) for side in (0, 1))
    rows = [
        (entities, len(table), table["probability"].sum(), int(is_among(fitted.labels.encode(table), later).sum()))
        for entities, table in lists.items()
    ]
    return pd.DataFrame(rows, columns=["entities", "answers", "promised", "found"])


def _discoveries(fitted: Fitted, relations: Tensor, entities: Tensor, progress: bool) -> pd.DataFrame:
    heads = sample(entities, max(1, _QUERIES // len(relations))).sort().values
    k = max(100, _DISCOVERIES * len(heads) // len(entities))
    found = discovery.discover(
        fitted.presenter, fitted.engine(), fitted.domains(), relations, heads, entities, k, progress
    )
    return fitted.presenter.table(*found, given=torch.tensor([False, False, False]))


def _answers(fitted: Fitted, triples: Tensor, side: int) -> pd.DataFrame:
    """Ask about the new entity at this side of each triple: the head, or else the tail."""
    target = 2 - 2 * side
    queries = sample(triples.index_fill(1, torch.tensor(target), 0).unique(dim=0), _QUERIES // _ANSWERS)
    found = prediction.complete(
        fitted.presenter, fitted.engine(), fitted.domains(), queries, COLUMNS[target], _ANSWERS, None
    )
    return fitted.presenter.table(*found[1:], given=torch.arange(3) != target)
