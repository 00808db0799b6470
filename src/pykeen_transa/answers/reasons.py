"""Why a triple may be true, in sentences that someone who knows the graph can check."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple, Self

import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import opposite, relation_of, row_of
from ..core.tables import Tables
from ..features.family import SMOOTHING
from ..features.neighbours import SharedNeighbours
from ..features.paths import Paths
from ..features.rules import Rules
from ..graph.labels import Labels, is_among
from ..progress import progress_bar
from .neighbours import nearest
from .pair_counts import Count, PairCounts
from .patterns import Path, Trait, answers_of, contrary_trait, count_alike, strongest_paths, strongest_trait
from .scorer import Scorer
from .word_reasons import WordCount, WordCounts

#: The most patterns of paths that are shown, and the most entities that a sentence names.
_PATTERNS, _EXAMPLES = 5, 3
#: Progress shows after this many seconds.
_QUIET = 2

#: (source, row, target)
type Edge = tuple[int, int, int]


class Step(NamedTuple):
    """A line in a drawing. It goes along a relation (1) or against it (-1), or is no triple (0)."""

    name: str
    direction: int = 0


class Reason(NamedTuple):
    """A sentence, and what backs it."""

    kind: str
    sentence: str
    edges: tuple[Edge, ...] = ()
    share: Count | None = None
    #: Its drawing: names from the triple's head to its tail, and the steps between them.
    stops: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()

    def from_head(self, row: int) -> Reason:
        """Turn the drawing round if it starts at the tail, as one that was found by an inverse row does."""
        if _is_forward(row):
            return self
        steps = tuple(Step(name, -direction) for name, direction in reversed(self.steps))
        return self._replace(stops=self.stops[::-1], steps=steps)


_NONE = Reason("none", "No path or shared link speaks for this triple: its score rests on distance and popularity.")

#: A count, and the call that puts it into words. Most are never worded, as only the surest is wanted.
type _Finding = tuple[Count, partial[Reason]]


@dataclass(frozen=True)
class Reasons:
    """Finds and words the reasons among the triples that a scorer draws on."""

    scorer: Scorer
    labels: Labels
    #: The triples that were given as false.
    false: Tensor
    rules: Rules
    most_peers: int
    pairs: PairCounts
    words: WordCounts | None

    @classmethod
    def of(cls, scorer: Scorer, labels: Labels, false: Tensor) -> Self:
        """Go by the scorer's own counts, or else count now."""
        graph, extractor = scorer.graph, None if scorer.reranker is None else scorer.reranker.extractor
        paths = (extractor and extractor.family(Paths)) or Paths.count(graph, None)
        peers = (extractor and extractor.family(SharedNeighbours)) or SharedNeighbours.count(graph, None)
        words = None if extractor is None or extractor.texts is None else WordCounts(graph, extractor.texts, labels)
        return cls(scorer, labels, false, paths.rules, peers.most_peers, PairCounts(graph), words)

    def best(self, triples: Tensor, progress: bool = False) -> list[str]:
        """Return the surest reason for each of (n, 3) triples with known labels, or say that there is none."""
        sentences = []
        with progress_bar("Finding reasons", len(triples), "triple", progress, _QUIET) as bar:
            for head, relation, tail in triples.tolist():
                surest = max(self._findings((head, row_of(relation), tail)), key=_confidence, default=None)
                sentences.append((_NONE if surest is None else surest[1]()).sentence)
                bar.update()
        return sentences

    def against(self, head: int, relation: int, tail: int) -> str:
        """Return what speaks against a triple: the peers of one end that least often have the other."""
        edge, graph = (head, row_of(relation), tail), self.scorer.graph
        found = [(trait, side) for side in (edge, _turned(edge)) if (trait := contrary_trait(graph, *side))]
        if not found:
            return "No group of similar entities speaks against this triple: it rests on types and popularity."
        trait, (anchor, row, answer) = min(found, key=lambda each: (each[0].share.holds + 1) / each[0].share.cases)
        others = f"Of the {trait.share.cases:,} others with that link and any {self._relation(row)} link"
        holders = self._link(str(trait.share.holds or "none"), row, self._entity(answer))
        return f"{self._fact(anchor, trait.row, trait.target)}. {others}, {holders}."

    def all(self, head: int, relation: int, tail: int) -> list[Reason]:
        """Return what is known of the triple itself, its reasons with the surest first, and then similar entities."""
        edge, reasons = (head, row_of(relation), tail), []
        if tail in answers_of(self.scorer.graph, *edge[:2]):
            reasons.append(Reason("known", "The graph has this triple.", (edge,)))
        if is_among(torch.tensor([[head, relation, tail]]), self.false).item():
            reasons.append(Reason("false", "This triple was given as false."))
        reasons += [word() for _, word in sorted(self._findings(edge), key=_confidence, reverse=True)] or [_NONE]
        return reasons + [reason for side in (edge, _turned(edge)) if (reason := self._similar(*side))]

    def table(self, head: int, relation: int, tail: int) -> pd.DataFrame:
        """Return a row for each of `all`."""
        rows = []
        for reason in self.all(head, relation, tail):
            holds, cases = (None, None) if reason.share is None else reason.share[:2]
            cited = list(map(self._labelled, reason.edges))
            rows.append(
                (
                    reason.kind,
                    reason.sentence,
                    holds / cases if holds is not None and cases else None,
                    holds,
                    cases,
                    cited,
                )
            )
        table = pd.DataFrame(rows, columns=["kind", "reason", "confidence", "holds", "cases", "triples"])
        return table.astype({"confidence": float, "holds": "Int64", "cases": "Int64"})

    def title(self, head: int, relation: int, tail: int) -> str:
        """Return a triple by name."""
        return self._fact(head, row_of(relation), tail)

    def _findings(self, edge: Edge) -> Iterator[_Finding]:
        graph, row = self.scorer.graph, edge[1]
        for path in strongest_paths(graph, self.rules, *edge, _PATTERNS):
            if (count := self.pairs.count(path.rows, row)).holds:
                yield count, partial(self._path, path, count, row)
        if self.words is not None and (shared := self.words.shared(*edge)):
            yield shared.share, partial(self._shared_word, shared, *edge)
        for side in (edge, _turned(edge)):
            if trait := strongest_trait(graph, self.most_peers, *side):
                yield trait.share, partial(self._peers, trait, *side)
            if self.words is not None and (namesakes := self.words.namesakes(*side)):
                yield namesakes.share, partial(self._namesakes, namesakes, *side)

    def _path(self, path: Path, count: Count, row: int) -> Reason:
        edges = tuple(zip(path.entities, path.rows, path.entities[1:], strict=False))
        chains = []
        for is_forward, run in groupby(edges, lambda edge: _is_forward(edge[1])):
            chain = list(run)
            chain = chain if is_forward else [_turned(edge) for edge in reversed(chain)]
            steps = (f" -[{self._relation(step)}]-> {self._entity(target)}" for _, step, target in chain)
            chains.append(self._entity(chain[0][0]) + "".join(steps))
        others = count_alike(self.scorer.graph, path) - 1
        more = f" (and {others:,} more like it)" if others else ""
        cases = f"{'a sample of' if count.sampled else 'the'} {count.cases:,} pairs"
        sentence = (
            f"{', and '.join(chains)}{more}. Of {cases} linked this way, {count.holds:,} have {self._relation(row)}."
        )
        stops = tuple(map(self._entity, path.entities))
        return Reason("path", sentence, edges, count, stops, tuple(map(self._step, path.rows)))

    def _peers(self, trait: Trait, anchor: int, row: int, answer: int) -> Reason:
        examples, count = trait.peers[:_EXAMPLES], trait.share
        sentence = (
            f"{self._fact(anchor, trait.row, trait.target)}. {count.cases:,} others have that link with "
            f"{self._entity(trait.target)}, and {self._of_them(count, examples, row, answer)}."
        )
        edges = [(anchor, trait.row, trait.target)]
        edges += [edge for peer in examples for edge in ((peer, trait.row, trait.target), (peer, row, answer))]
        stops = tuple(map(self._entity, (anchor, trait.target, examples[0], answer)))
        steps = tuple(map(self._step, (trait.row, opposite(trait.row), row)))
        return Reason("peers", sentence, tuple(edges), count, stops, steps).from_head(row)

    def _shared_word(self, found: WordCount, head: int, row: int, tail: int) -> Reason:
        count, word = found.share, f'"{found.spell()}"'
        others = f"Of the {count.cases:,} other pairs that share it, {count.holds:,} have {self._relation(row)}."
        others = others if count.cases > 1 else "No other entity has it."
        sentence = f"{self._entity(head)} and {self._entity(tail)} share the word {word}. {others}"
        edges = tuple((source, row, target) for source, target in found.examples[:_EXAMPLES].tolist())
        return Reason(
            "words", sentence, edges, count, (self._entity(head), word, self._entity(tail)), 2 * (Step("word"),)
        )

    def _namesakes(self, found: WordCount, anchor: int, row: int, answer: int) -> Reason:
        examples, count, word = found.examples[:_EXAMPLES, 0].tolist(), found.share, f'"{found.spell()}"'
        sentence = (
            f"{self._entity(anchor)} has {word} in its name. So do {count.cases:,} others with a link of this kind, "
            f"and {self._of_them(count, examples, row, answer)}."
        )
        edges = tuple((other, row, answer) for other in examples)
        stops = self._entity(anchor), word, self._entity(examples[0]), self._entity(answer)
        return Reason("words", sentence, edges, count, stops, (Step("word"), Step("word"), self._step(row))).from_head(
            row
        )

    def _similar(self, anchor: int, row: int, answer: int) -> Reason | None:
        holders = torch.from_numpy(answers_of(self.scorer.graph, answer, opposite(row))).long()
        tables = Tables.of(self.scorer.model)
        if tables is None or not (holders != anchor).any():
            return None
        closest = nearest(tables, anchor, _EXAMPLES, relation_of(row), holders)[0].tolist()
        sentence = (
            f"{self._fact(closest[0], row, answer)}. Of those with that link, the closest to {self._entity(anchor)}: "
            f"{self._listed(closest)}."
        )
        edges = tuple((other, row, answer) for other in closest)
        stops = tuple(map(self._entity, (anchor, closest[0], answer)))
        return Reason("similar", sentence, edges, None, stops, (Step("similar"), self._step(row))).from_head(row)

    def _of_them(self, count: Count, examples: list[int], row: int, answer: int) -> str:
        return f"{self._link(f'{count.holds:,} of them', row, self._entity(answer))}, such as {self._listed(examples)}"

    def _fact(self, source: int, row: int, target: int) -> str:
        return self._link(self._entity(source), row, self._entity(target))

    def _link(self, source: str, row: int, target: str) -> str:
        """Write an edge in its relation's own direction."""
        head, tail = (source, target) if _is_forward(row) else (target, source)
        return f"{head} -[{self._relation(row)}]-> {tail}"

    def _step(self, row: int) -> Step:
        return Step(self._relation(row), 1 if _is_forward(row) else -1)

    def _labelled(self, edge: Edge) -> tuple[str, str, str]:
        head, row, tail = edge if _is_forward(edge[1]) else _turned(edge)
        return self.labels.entities[head], self.labels.relations[relation_of(row)], self.labels.entities[tail]

    def _entity(self, entity: int) -> str:
        """Return its name, and its label too if others have that name: a reason may well cite a namesake."""
        name, label = self.labels.name("head", entity), self.labels.entities[entity]
        return f"{name} ({label})" if name in self._shared_names else name

    @cached_property
    def _shared_names(self) -> set[str]:
        return {name for name, count in Counter(self.labels.names.values()).items() if count > 1}

    def _relation(self, row: int) -> str:
        return self.labels.name("relation", relation_of(row))

    def _listed(self, entities: list[int]) -> str:
        return "; ".join(map(self._entity, entities))


def _confidence(finding: _Finding) -> float:
    return finding[0].holds / (finding[0].cases + SMOOTHING)


def _is_forward(row: int) -> bool:
    return row == row_of(relation_of(row))


def _turned(edge: Edge) -> Edge:
    return edge[2], opposite(edge[1]), edge[0]
