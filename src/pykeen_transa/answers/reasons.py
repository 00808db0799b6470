"""Why a triple may be true, in sentences that someone who knows the graph can check."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import opposite, relation_of, row_of
from ..core.tables import Tables
from ..features.family import SMOOTHING
from ..features.neighbours import SharedNeighbours
from ..features.paths import Paths
from ..features.tokens import key_of, split_words, stems
from ..graph.labels import Labels, is_among
from ..progress import progress_bar
from .group_counts import EXAMPLES, Edge, Group, answers_of, contrary_peers, namesakes, peers, shared_word
from .neighbours import nearest
from .path_counts import Count, PathCounts, Pattern
from .scorer import Scorer

#: An id, or a text that stands in its place.
type Part = int | str


class Step(NamedTuple):
    """A line in a drawing. It goes along a relation (1) or against it (-1), or is no triple (0)."""

    name: str
    direction: int = 0


class Reason(NamedTuple):
    """A sentence, and what backs it."""

    kind: str
    sentence: str
    edges: Sequence[Edge] = ()
    share: Count | None = None
    #: Its drawing: names from the triple's head to its tail, and the steps between them.
    stops: Sequence[str] = ()
    steps: Sequence[Step] = ()


_NONE = Reason("none", "No path or shared link speaks for this triple: its score rests on distance and popularity.")


class Reasons:
    """Finds and words the reasons among the triples that a scorer draws on. `false` are those given as false."""

    def __init__(self, scorer: Scorer, labels: Labels, false: Tensor) -> None:
        graph, extractor = scorer.graph, None if scorer.reranker is None else scorer.reranker.extractor
        paths = (extractor and extractor.family(Paths)) or Paths.count(graph, None)
        neighbours = (extractor and extractor.family(SharedNeighbours)) or SharedNeighbours.count(graph, None)
        self._graph, self._tables, self._labels, self._false = graph, Tables.of(scorer.model), labels, false
        self._paths, self._most_peers = PathCounts(graph, paths.rules), neighbours.most_peers
        self._texts = None if extractor is None else extractor.texts
        self._shared_names = {name for name, count in Counter(labels.names.values()).items() if count > 1}

    def best(self, triples: Tensor, progress: bool = False) -> list[str]:
        """Return the surest reason for each of (n, 3) triples with known labels, or say that there is none."""
        sentences = []
        with progress_bar("Finding reasons", len(triples), "triple", progress, delay=2) as bar:
            for head, relation, tail in triples.tolist():
                sentences.append(next(self._surest_first((head, row_of(relation), tail))).sentence)
                bar.update()
        return sentences

    def against(self, head: int, relation: int, tail: int) -> str:
        """Return what speaks against a triple: the peers of one end that least often have the other."""
        sides = _sides((head, row_of(relation), tail))
        found = [(group, side) for side in sides if (group := contrary_peers(self._graph, *side))]
        if not found:
            return "No group of similar entities speaks against this triple: it rests on types and popularity."
        group, (anchor, row, answer) = min(found, key=lambda each: (each[0].share.holds + 1) / each[0].share.cases)
        others = f"Of the {group.share.cases:,} others with that link and any {self._relation(row)} link"
        holders = self._link(str(group.share.holds or "none"), row, answer)
        return f"{self._link(anchor, *self._edge_at(group.trait))}. {others}, {holders}."

    def all(self, head: int, relation: int, tail: int) -> list[Reason]:
        """Return what is known of the triple itself, its reasons with the surest first, and then similar entities."""
        edge, reasons = (head, row_of(relation), tail), []
        if tail in answers_of(self._graph, *edge[:2]):
            reasons.append(Reason("known", "The graph has this triple.", [edge]))
        if is_among(torch.tensor([[head, relation, tail]]), self._false).item():
            reasons.append(Reason("false", "This triple was given as false."))
        similar = [reason for side in _sides(edge) if (reason := self._similar(*side))]
        return [*reasons, *self._surest_first(edge), *similar]

    def table(self, head: int, relation: int, tail: int) -> pd.DataFrame:
        """Return a row for each of `all`."""
        rows = [
            (reason.kind, reason.sentence, *(reason.share or (None, None))[:2], list(map(self._labelled, reason.edges)))
            for reason in self.all(head, relation, tail)
        ]
        table = pd.DataFrame(rows, columns=["kind", "reason", "holds", "cases", "triples"])
        table = table.astype({"holds": "Int64", "cases": "Int64"})
        table.insert(2, "confidence", (table["holds"] / table["cases"]).astype(float))
        return table

    def title(self, head: int, relation: int, tail: int) -> str:
        """Return a triple by name."""
        return self._link(head, row_of(relation), tail)

    def _surest_first(self, edge: Edge) -> Iterator[Reason]:
        """Count all reasons, but word each only when it is asked for, as `best` needs just the first."""
        found, texts, row = [], self._texts, edge[1]
        for pattern in self._paths.strongest(*edge):
            if (share := self._paths.pairs(pattern, row)).holds:
                found.append((share, partial(self._path, pattern, share, *edge)))
        if texts and (group := shared_word(self._graph, texts.index.text, *edge)):
            found.append((group.share, partial(self._shared_word, group, *edge)))
        for side in _sides(edge):
            if group := peers(self._graph, self._most_peers, *side):
                found.append((group.share, partial(self._peers, group, *side)))
            if texts and (group := namesakes(self._graph, texts.index.name, *side)):
                found.append((group.share, partial(self._namesakes, group, *side)))
        found.sort(key=lambda each: each[0].holds / (each[0].cases + SMOOTHING), reverse=True)
        return (word() for _, word in found) if found else iter([_NONE])

    def _path(self, pattern: Pattern, share: Count, head: int, row: int, tail: int) -> Reason:
        entities, alike = self._paths.between(pattern, head, tail)
        edges, chains = list(zip(entities, pattern, entities[1:], strict=False)), []
        # All arrows point right, so a path is written as a chain for each run of steps in one direction.
        for is_forward, run in groupby(edges, lambda edge: _is_forward(edge[1])):
            own = list(map(_forward, run))[:: 1 if is_forward else -1]
            steps = (self._link("", step, target) for _, step, target in own)
            chains.append(self._entity(own[0][0]) + "".join(steps))
        more = f" (and {alike - 1:,} more like it)" if alike > 1 else ""
        cases = f"Of {'a sample of' if share.sampled else 'the'} {share.cases:,} pairs linked this way"
        sentence = f"{', and '.join(chains)}{more}. {cases}, {share.holds:,} have {self._relation(row)}."
        return Reason("path", sentence, edges, share, *self._drawing(row, entities, pattern))

    def _peers(self, group: Group, anchor: int, row: int, answer: int) -> Reason:
        step, target = self._edge_at(group.trait)
        others = f"{group.share.cases:,} others have that link with {self._entity(target)}"
        sentence = f"{self._link(anchor, step, target)}. {others}, and {self._of_them(group)}."
        edges = [(anchor, step, target), *(*((example[0], step, target), example) for example in group.examples)]
        drawing = self._drawing(row, [anchor, target, group.examples[0][0], answer], [step, opposite(step), row])
        return Reason("peers", sentence, edges, group.share, *drawing)

    def _shared_word(self, group: Group, head: int, row: int, tail: int) -> Reason:
        share, word = group.share, self._spelled(group.trait, head)
        others = f"Of the {share.cases:,} other pairs that share it, {share.holds:,} have {self._relation(row)}."
        others = others if share.cases > 1 else "No other entity has it."
        sentence = f"{self._entity(head)} and {self._entity(tail)} share the word {word}. {others}"
        return Reason("words", sentence, group.examples, share, *self._drawing(row, [head, word, tail], ["word"] * 2))

    def _namesakes(self, group: Group, anchor: int, row: int, answer: int) -> Reason:
        word = self._spelled(group.trait, anchor)
        others = f"So do {group.share.cases:,} others with a link of this kind, and {self._of_them(group)}"
        sentence = f"{self._entity(anchor)} has {word} in its name. {others}."
        drawing = self._drawing(row, [anchor, word, group.examples[0][0], answer], ["word", "word", row])
        return Reason("words", sentence, group.examples, group.share, *drawing)

    def _similar(self, anchor: int, row: int, answer: int) -> Reason | None:
        holders = torch.from_numpy(answers_of(self._graph, answer, opposite(row))).long()
        if self._tables is None or not (holders != anchor).any():
            return None
        closest = nearest(self._tables, anchor, EXAMPLES, relation_of(row), holders)[0].tolist()
        edges = [(other, row, answer) for other in closest]
        others = f"Of those with that link, the closest to {self._entity(anchor)}: {self._sources(edges)}"
        drawing = self._drawing(row, [anchor, closest[0], answer], ["similar", row])
        return Reason("similar", f"{self._link(*edges[0])}. {others}.", edges, None, *drawing)

    def _drawing(self, row: int, stops: Sequence[Part], steps: Sequence[Part]) -> tuple[list[str], list[Step]]:
        """Name a walk's entities and relations. One that was found along an inverse row is turned round."""
        way = 1 if _is_forward(row) else -1
        named = [
            Step(step) if isinstance(step, str) else Step(self._relation(step), way if _is_forward(step) else -way)
            for step in steps
        ]
        return list(map(self._entity, stops))[::way], named[::way]

    def _of_them(self, group: Group) -> str:
        holders = self._link(f"{group.share.holds:,} of them", *group.examples[0][1:])
        return f"{holders}, such as {self._sources(group.examples)}"

    def _link(self, source: Part, row: int, target: int) -> str:
        """Write an edge in its relation's own direction."""
        head, tail = (source, target) if _is_forward(row) else (target, source)
        return f"{self._entity(head)} -[{self._relation(row)}]-> {self._entity(tail)}"

    def _spelled(self, stem: int, entity: int) -> str:
        """Quote the first word of the entity's text that has this stem."""
        assert self._texts is not None
        label = self._labels.entities[entity]
        name, description = self._labels.names.get(label) or label, self._labels.descriptions.get(label, "")
        words = [(own, word) for word in split_words([f"{name} {description}"])[2] for own in stems(word)]
        for key, (own, word) in zip(key_of([own for own, _ in words]), words, strict=True):
            if key == self._texts.keys[stem]:
                return f'"{word if len(stems(word)) == 1 else own}"'
        return f'"{name}"'

    def _entity(self, entity: Part) -> str:
        """Return its name, and its label too if others have that name: a reason may well cite a namesake."""
        if isinstance(entity, str):
            return entity
        name = self._labels.name("head", entity)
        return f"{name} ({self._labels.entities[entity]})" if name in self._shared_names else name

    def _relation(self, row: int) -> str:
        return self._labels.name("relation", relation_of(row))

    def _sources(self, edges: list[Edge]) -> str:
        return "; ".join(self._entity(source) for source, _, _ in edges)

    def _labelled(self, edge: Edge) -> tuple[str, str, str]:
        head, row, tail = _forward(edge)
        return self._labels.entities[head], self._labels.relations[relation_of(row)], self._labels.entities[tail]

    def _edge_at(self, place: int) -> tuple[int, int]:
        return int(self._graph.rows[place]), int(self._graph.targets[place])


def _is_forward(row: int) -> bool:
    return row == row_of(relation_of(row))


def _sides(edge: Edge) -> tuple[Edge, Edge]:
    """Return an edge as seen from each of its ends."""
    return edge, (edge[2], opposite(edge[1]), edge[0])


def _forward(edge: Edge) -> Edge:
    return edge if _is_forward(edge[1]) else _sides(edge)[1]
