"""Why a triple may be true, in sentences that someone who knows the graph can check."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import pandas as pd
import torch

from ..core.inverses import opposite, relation_of, row_of, undirected
from ..features.neighbours import SharedNeighbours
from ..features.paths import Paths
from ..features.rules import Rules
from ..features.texts import Texts, texts_of
from ..graph.labels import Labels
from ..plugin.model import TransA
from .neighbours import nearest
from .patterns import Count, Path, answers_of, count_alike, count_pairs, strongest_paths, strongest_trait
from .scorer import Scorer
from .word_reasons import namesakes, shared_word

#: The most patterns of paths that are shown, and the most entities that a sentence names.
_PATTERNS, _EXAMPLES = 5, 3
_COLUMNS = ["kind", "reason", "confidence", "holds", "cases", "triples"]

#: (source, row, target)
Edge = tuple[int, int, int]


class DrawnPath(NamedTuple):
    """A path by name. Each of its steps goes along its relation or against it."""

    entities: list[str]
    relations: list[str]
    forward: list[bool]
    holds: int
    cases: int


@dataclass(frozen=True)
class Reasons:
    """Finds and words the reasons among the triples that a scorer draws on."""

    scorer: Scorer
    labels: Labels
    rules: Rules
    most_peers: int
    texts: Texts | None

    @classmethod
    def of(cls, scorer: Scorer, labels: Labels) -> Self:
        """Go by the scorer's own counts, or else count now."""
        extractor = None if scorer.reranker is None else scorer.reranker.extractor
        paths = (extractor and extractor.family(Paths)) or Paths.count(scorer.graph, None)
        peers = (extractor and extractor.family(SharedNeighbours)) or SharedNeighbours.count(scorer.graph, None)
        return cls(scorer, labels, paths.rules, peers.most_peers, None if extractor is None else extractor.texts)

    def table(self, head: int, relation: int, tail: int) -> pd.DataFrame:
        """Return a row for each reason, or one that says that there is none."""
        graph, row = self.scorer.graph, row_of(relation)
        sides = (head, row, tail), (tail, opposite(row), head)
        reasons = []
        if tail in answers_of(graph, head, row):
            reasons.append(self._row("known", "The graph has this triple.", [sides[0]]))
        reasons += [self._path_row(path, count, relation) for path, count in self._paths(head, relation, tail)]
        reasons += [reason for find in (self._peers, self._similar) for side in sides if (reason := find(*side))]
        reasons += self._words(sides)
        if not any(reason["kind"] in ("path", "peers", "words") for reason in reasons):
            sentence = "No path or shared link speaks for this triple: its score rests on distance and popularity."
            reasons.insert(0, self._row("none", sentence, []))
        return pd.DataFrame(reasons, columns=_COLUMNS).astype({"confidence": float, "holds": "Int64", "cases": "Int64"})

    def title(self, head: int, relation: int, tail: int) -> str:
        """Return a triple by name."""
        return f"({self._entity(head)}, {self._relation(relation)}, {self._entity(tail)})"

    def drawn_paths(self, head: int, relation: int, tail: int) -> list[DrawnPath]:
        """Return the table's paths, for a picture."""
        return [
            DrawnPath(
                entities=[self._entity(entity) for entity in path.entities],
                relations=[self._relation(relation_of(row)) for row in path.rows],
                forward=[_is_forward(row) for row in path.rows],
                holds=count.holds,
                cases=count.cases,
            )
            for path, count in self._paths(head, relation, tail)
        ]

    def _paths(self, head: int, relation: int, tail: int) -> list[tuple[Path, Count]]:
        """Return the strongest paths from the head to the tail with their patterns' counts, the surest first."""
        graph, row = self.scorer.graph, row_of(relation)
        paths = strongest_paths(graph, self.rules, head, row, tail, _PATTERNS)
        counted = [(path, count_pairs(graph, path.rows, row)) for path in paths]
        return sorted((each for each in counted if each[1].holds), key=lambda each: -each[1].holds / each[1].cases)

    def _entity(self, entity: int) -> str:
        return self.labels.names_of("head").name(self.labels.entities[entity])

    def _relation(self, relation: int) -> str:
        return self.labels.names_of("relation").name(self.labels.relations[relation])

    def _path_row(self, path: Path, count: Count, relation: int) -> dict[str, object]:
        edges = list(zip(path.entities, path.rows, path.entities[1:], strict=False))
        steps = " ".join(self._step(row, target) for _, row, target in edges)
        others = count_alike(self.scorer.graph, path) - 1
        more = f" (and {others:,} more like it)" if others else ""
        cases = f"{'a sample of' if count.sampled else 'the'} {count.cases:,} pairs"
        sentence = f"Of {cases} linked this way, {count.holds:,} have {self._relation(relation)}."
        return self._row("path", f"{self._entity(path.entities[0])} {steps}{more}. {sentence}", edges, count)

    def _peers(self, anchor: int, row: int, answer: int) -> dict[str, object] | None:
        if (trait := strongest_trait(self.scorer.graph, self.most_peers, anchor, row, answer)) is None:
            return None
        examples, count = trait.peers[:_EXAMPLES], trait.share
        sentence = (
            f"{self._entity(anchor)} {self._step(trait.row, trait.target)}. Of the {count.cases:,} others with that "
            f"link, {count.holds:,} have {self._step(row, answer)}, such as {self._listed(examples)}."
        )
        edges = [(anchor, trait.row, trait.target)]
        edges += [edge for peer in examples for edge in ((peer, trait.row, trait.target), (peer, row, answer))]
        return self._row("peers", sentence, edges, count)

    def _words(self, sides: tuple[Edge, Edge]) -> list[dict[str, object]]:
        if self.texts is None:
            return []
        graph, rows, (head, row, tail) = self.scorer.graph, [], sides[0]
        names, descriptions = texts_of(self.labels, [self.labels.entities[head], self.labels.entities[tail]])
        if shared := shared_word(graph, self.texts, f"{names[0]} {descriptions[0]}", head, row, tail):
            others = f"Of the {shared.share.cases:,} other pairs that share it, {shared.share.holds:,} have"
            others = (
                f"{others} {self._relation(relation_of(row))}." if shared.share.cases > 1 else "No other entity has it."
            )
            sentence = f'{self._entity(head)} and {self._entity(tail)} share the word "{shared.word}". {others}'
            rows.append(
                self._row(
                    "words", sentence, [(a, row, b) for a, b in shared.examples[:_EXAMPLES].tolist()], shared.share
                )
            )
        for name, (anchor, row, answer) in zip(names, sides, strict=True):
            if found := namesakes(graph, self.texts, name, anchor, row, answer):
                examples, count = found.examples[:_EXAMPLES, 0].tolist(), found.share
                sentence = (
                    f'{self._entity(anchor)} has "{found.word}" in its name. Of the {count.cases:,} others that do and '
                    f"have such a link, {count.holds:,} have {self._step(row, answer)}, "
                    f"such as {self._listed(examples)}."
                )
                rows.append(self._row("words", sentence, [(other, row, answer) for other in examples], count))
        return rows

    def _similar(self, anchor: int, row: int, answer: int) -> dict[str, object] | None:
        holders = torch.from_numpy(answers_of(self.scorer.graph, answer, opposite(row))).long()
        if not (holders != anchor).any() or not isinstance(self.scorer.model, TransA):
            return None
        closest = nearest(self.scorer.model, anchor, _EXAMPLES, relation_of(row), holders)[0].tolist()
        sentence = (
            f"Closest to {self._entity(anchor)} of those with {self._step(row, answer)}: {self._listed(closest)}."
        )
        return self._row("similar", sentence, [(other, row, answer) for other in closest])

    def _row(self, kind: str, sentence: str, edges: list[Edge], count: Count | None = None) -> dict[str, object]:
        triples = self.labels.decode(undirected(torch.tensor(edges, dtype=torch.long).view(-1, 3)))
        cited = list(triples.itertuples(index=False, name=None))
        row: dict[str, object] = {"kind": kind, "reason": sentence, "triples": cited}
        if count is not None:
            row |= {"confidence": count.holds / count.cases, "holds": count.holds, "cases": count.cases}
        return row

    def _step(self, row: int, target: int) -> str:
        name = self._relation(relation_of(row))
        arrow = f"-[{name}]->" if _is_forward(row) else f"<-[{name}]-"
        return f"{arrow} {self._entity(target)}"

    def _listed(self, entities: list[int]) -> str:
        return "; ".join(map(self._entity, entities))


def _is_forward(row: int) -> bool:
    return row == row_of(relation_of(row))
