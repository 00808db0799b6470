"""Words: how well the head's text matches the tail's, and the votes of entities with texts like theirs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import inline, kernel
from .family import SMOOTHING, Feature, PairFamily, by_side, confidence_features, describe_confidences
from .neighbours import LEAST_CONFIDENCE
from .tally import Tally, at, finish_query, mark_answers, note, raise_to, vote
from .texts import LETTERS, MEASURES, OTHER_NAME, OWN_NAME, TEXT, Texts, TwoWay, WordIndex, match

#: Two texts match if a cosine reaches the first of these, or the share of a name in the other text the second.
_LEAST_COSINE, _LEAST_SHARE = 0.12, 0.45
#: The most entities that may have a word in their names and still vote as *namesakes*.
MOST_NAMESAKES = 300
#: Added to the sum of the voters' weights, so that a few distant ones prove little.
_SMOOTHING_WEIGHT = 0.02
#: The tallies: the measures of a match, and then pairs for the anchor's and the candidate's voters.
_SIMILAR, _ANCHOR_NAMESAKES, _CANDIDATE_NAMESAKES = MEASURES, MEASURES + 4, MEASURES + 6
_MATCHES = (
    "text_cosine",
    "letters_cosine",
    "source_name_share",
    "target_name_share",
    "source_name_weight",
    "target_name_weight",
)


@dataclass(frozen=True)
class Words(PairFamily):
    """An end's voters are the entities nearest to it by text, and for each word of its name the others with that word.

    Only those vote that stand on its side of the relation at all.
    """

    name, version, width, reads_texts = "words", 1, MEASURES + 8, True
    features = (
        *(Feature(f"{name}{form}") for form in ("", "_squared") for name in _MATCHES),
        *confidence_features("source_similar", "target_similar", "source_namesakes", "target_namesakes", start=0.0),
    )

    texts: Texts

    @classmethod
    def count(cls, graph: GraphIndex, like: Self | None, texts: Texts | None = None) -> Self | None:
        return like if texts is None else cls(texts)

    def collect(self, graph: GraphIndex, queries: ndarray, tally: Tally) -> int:
        return _collect(graph, self.texts.index, self.texts.similar, queries, tally)

    def describe(self, tallies: Tensor, from_source: Tensor) -> Tensor:
        cosines, *sided = tallies.split([2, 2, 2, 4, 4])
        shares, weights, similar, namesakes = (by_side(each, from_source) for each in sided)
        matches = torch.cat([cosines, shares, weights])
        return torch.cat([3 * matches, 3 * matches.square(), describe_confidences(torch.cat([similar, namesakes]))])

    def tensors(self) -> dict[str, Tensor]:
        return self.texts.tensors()

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(Texts.from_tensors(tensors))


@kernel
def _collect(graph: GraphIndex, index: WordIndex, similar: TwoWay, queries: ndarray, tally: Tally) -> int:
    entities = len(tally.values)
    sums, is_known = np.zeros((entities, MEASURES), np.float32), np.zeros(entities, np.bool_)
    ballot = np.zeros((2, max(entities, len(index.name.entities.starts)) + 1), np.int32)
    # For each entity, the group of its answers plus one: under the row at hand, and under its opposite.
    answers, backward = np.zeros(entities, np.int32), np.zeros(entities, np.int32)
    for query, (anchor, row) in enumerate(queries):
        if query == 0 or row != queries[query - 1, 1]:
            mark_answers(graph, row, answers)
            mark_answers(graph, row ^ 1, backward)
        _add_matches(index, anchor, sums, ballot[1], tally)
        add_votes_of_nearest(graph, similar, anchor, answers, backward, _SIMILAR, tally)
        _add_anchor_namesakes(graph, index.name, anchor, answers, ballot, tally)
        _add_candidate_namesakes(index.name, _answers_of(graph, answers, anchor), backward, is_known, ballot, tally)
        if not finish_query(tally, query):
            return query + 1
    return len(queries)


@inline
def _answers_of(graph: GraphIndex, answers: ndarray, entity: int) -> ndarray:
    group = answers[entity]
    return graph.targets[graph.group_starts[max(group - 1, 0)] : graph.group_starts[group]]


@kernel
def _add_matches(index: WordIndex, anchor: int, sums: ndarray, matched: ndarray, tally: Tally) -> None:
    values, marks = tally.values, tally.marks
    for other in matched[: match(index, anchor, sums, matched)]:
        is_close = max(sums[other, TEXT], sums[other, LETTERS]) >= _LEAST_COSINE
        is_named = max(sums[other, OWN_NAME], sums[other, OTHER_NAME]) >= _LEAST_SHARE
        for column in range(MEASURES):
            if (is_close or is_named) and other != anchor:
                raise_to(values, marks, other, column, sums[other, column])
            sums[other, column] = 0


@inline
def _total_weight(starts: ndarray, ids: ndarray, similarities: ndarray, entity: int, answers: ndarray) -> float:
    total = _SMOOTHING_WEIGHT
    for place in range(starts[entity], starts[entity + 1]):
        total += similarities[place] ** 3 * (answers[ids[place]] > 0)
    return total


@kernel
def add_votes_of_nearest(
    graph: GraphIndex, similar: TwoWay, anchor: int, answers: ndarray, backward: ndarray, column: int, tally: Tally
) -> None:
    """Tally the nearest voter's similarity, and the share of the votes, each weighted by its similarity cubed.

    The anchor's voters fill two columns from `column` on, and the candidate's the next two.
    """
    (starts, ids, similarities), near_to, values, marks = similar.of_entity, similar.entities, tally.values, tally.marks
    total = _total_weight(starts, ids, similarities, anchor, answers)
    for place in range(starts[anchor], starts[anchor + 1]):
        for candidate in _answers_of(graph, answers, ids[place]):
            note(values, marks, candidate, column, similarities[place], similarities[place] ** 2 / total)
    for answer in _answers_of(graph, answers, anchor):
        for place in range(near_to.starts[answer], near_to.starts[answer + 1]):
            candidate, similarity = near_to.ids[place], near_to.values[place]
            total = _total_weight(starts, ids, similarities, candidate, backward)
            note(values, marks, candidate, column + 2, similarity, similarity**2 / total)


@kernel
def _add_anchor_namesakes(
    graph: GraphIndex, name: TwoWay, anchor: int, answers: ndarray, ballot: ndarray, tally: Tally
) -> None:
    (words, bearers), votes, voted, values, marks = name, ballot[0], ballot[1], tally.values, tally.marks
    for word in words.ids[words.starts[anchor] : words.starts[anchor + 1]]:
        if bearers.starts[word + 1] - bearers.starts[word] > MOST_NAMESAKES:
            continue
        voters = count = 0
        for bearer in bearers.ids[bearers.starts[word] : bearers.starts[word + 1]]:
            if answers[bearer] and bearer != anchor:
                voters += 1
                for fact in range(graph.group_starts[answers[bearer] - 1], graph.group_starts[answers[bearer]]):
                    count = vote(votes, voted, count, at(graph.targets, fact))
        for candidate in voted[:count]:
            confidence, votes[candidate] = votes[candidate] / (voters + SMOOTHING), 0
            if confidence >= LEAST_CONFIDENCE:
                note(values, marks, candidate, _ANCHOR_NAMESAKES, confidence, confidence)


@kernel
def _add_candidate_namesakes(
    name: TwoWay, known: ndarray, backward: ndarray, is_known: ndarray, ballot: ndarray, tally: Tally
) -> None:
    (words, bearers), votes, voted, values, marks = name, ballot[0], ballot[1], tally.values, tally.marks
    count = 0
    for answer in known:
        is_known[answer] = True
        for entry in range(words.starts[answer], words.starts[answer + 1]):
            count = vote(votes, voted, count, at(words.ids, entry))
    for word in voted[:count]:
        own, agreeing, votes[word] = bearers.ids[bearers.starts[word] : bearers.starts[word + 1]], votes[word], 0
        if len(own) > MOST_NAMESAKES:
            continue
        voters = 0
        for bearer in own:
            voters += backward[bearer] > 0
        for candidate in own:
            confidence = (agreeing - is_known[candidate]) / (voters - (backward[candidate] > 0) + SMOOTHING)
            if confidence >= LEAST_CONFIDENCE:
                note(values, marks, candidate, _CANDIDATE_NAMESAKES, confidence, confidence)
    for answer in known:
        is_known[answer] = False
