"""A rank-based evaluator that prunes TransA's candidates by bounds."""

import inspect
from collections.abc import Collection
from typing import Any

import torch
from pykeen.evaluation import MetricResults, RankBasedEvaluator, evaluator_resolver
from pykeen.models import Model
from pykeen.triples.triples_factory import restrict_triples
from pykeen.typing import RANK_TYPES
from pykeen.utils import prepare_filter_triples
from torch import Tensor
from tqdm.auto import tqdm

from ..search.engine import QueryEngine, queries_for
from .model import TransA


class TransAEvaluator(RankBasedEvaluator):
    """Gives the stock evaluator's results, but scores only the candidates that bounds leave undecided.

    It takes the same options, and ``filtered=False`` gives raw ranks. Any other model goes to the stock
    evaluator, as do subclasses of TransA and ``predict_with_sigmoid``, whose scores the bounds may not fit.
    """

    def evaluate(self, model: Model, mapped_triples: Tensor, *args: Any, **kwargs: Any) -> MetricResults:
        """Evaluate the model. The arguments are those of :meth:`pykeen.evaluation.Evaluator.evaluate`."""
        call = inspect.signature(super().evaluate).bind(model, mapped_triples, *args, **kwargs)
        call.apply_defaults()
        options = call.arguments
        triples = _restrict(mapped_triples, options)
        if type(model) is not TransA or triples is None or not self._suits(model, options):
            return super().evaluate(**options)

        model.to(options["device"] or model.device).eval()
        self.clear()
        engine = QueryEngine(model, self._known_triples(triples, options["additional_filter_triples"]))
        candidates = _ids(options["restrict_entities_to"])
        self.num_entities = model.num_entities if candidates is None else len(candidates)
        bar = {"desc": "Evaluating", "total": len(triples) * len(options["targets"]), "unit": "query"}
        bar |= dict(options["tqdm_kwargs"] or {}) | ({} if options["use_tqdm"] else {"disable": True})
        with tqdm(**bar) as progress:
            for target in options["targets"]:
                both = engine.ranks(queries_for(triples, target), candidates, progress=progress.update)
                ranks = both.filtered if self.filtered else both.raw
                for rank_type in RANK_TYPES:
                    self.ranks[target, rank_type].append(getattr(ranks, rank_type).cpu().numpy())
                self.num_candidates[target].append(ranks.number_of_options.cpu().numpy())
        return self.finalize()

    def _suits(self, model: TransA, options: dict[str, Any]) -> bool:
        plain = not model.predict_with_sigmoid and self.mode is None
        return plain and set(options["targets"]) <= {"head", "tail"}

    def _known_triples(self, triples: Tensor, additional: Tensor | list[Tensor] | None) -> Tensor | None:
        if not self.filtered:
            return None
        if additional is None:
            return prepare_filter_triples(triples)  # For its warning. Given more, it spends seconds on duplicates.
        parts = [additional] if isinstance(additional, Tensor) else additional
        return torch.cat([triples, *(part.to(triples) for part in parts)])


def _ids(ids: Collection[int] | Tensor | None) -> Tensor | None:
    return ids if ids is None or isinstance(ids, Tensor) else torch.tensor(list(ids), dtype=torch.long)


def _restrict(triples: Tensor, options: dict[str, Any]) -> Tensor | None:
    """Return the triples within the restrictions, or None if the stock evaluator has to answer for a broken promise."""
    limits = (_ids(options[f"restrict_{kind}_to"]) for kind in ("entities", "relations"))
    entities, relations = (None if ids is None else ids.tolist() for ids in limits)
    kept = restrict_triples(triples, entities, relations)
    return None if options["pre_filtered_triples"] and len(kept) < len(triples) else kept


evaluator_resolver.register(TransAEvaluator, raise_on_conflict=False)
