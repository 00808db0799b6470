"""What the page shows, as plain data, and the verdicts that it takes."""

import threading
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..answers.audit import TRUE_SHARE, audit
from ..answers.prediction import complete
from ..core.inverses import relation_of, row_of
from ..graph.labels import COLUMNS
from ..io.rows import verdict_of
from ..trained import TrainedTransA
from .sheet import VerdictSheet, fact_of

#: The most matches of a search, likely links, facts of each kind, and rows of a list to go through.
_MATCHES, _LINKS, _FACTS, _LISTED = 30, 10, 100, 200
_WORDS = {True: "accept", False: "reject", None: ""}

type Data = dict[str, Any]


class Review:
    """One model and its sheet of verdicts. Its methods may be called from several threads."""

    def __init__(self, trained: TrainedTransA, name: str, sheet: VerdictSheet) -> None:
        self._trained, self._labels, self._name, self._sheet = trained, trained.labels, name, sheet
        self._lists: dict[str, pd.DataFrame] = {}
        self._locks = {"discoveries": threading.Lock(), "doubts": threading.Lock()}

    def warm_up(self) -> None:
        """Build the indexes and load the kernels, so that the first question is as quick as the others."""
        self.links(self.summary()["examples"][-1]["id"])
        self.search("a")

    def summary(self) -> Data:
        """Describe the model, with some well-linked entities to start from."""
        degrees = self._trained.scorer.graph.degrees()
        return {
            "name": self._name,
            "entities": len(degrees),
            "facts": len(self._trained.scorer.triples),
            "sheet": str(self._sheet.path),
            "examples": [self._named("head", entity) for entity in np.argsort(-degrees, kind="stable")[:8]],
        }

    def search(self, text: str) -> list[Data]:
        """Find entities by a part of their name or label."""
        return [self._named("head", entity) for entity in self._labels.search("head").find(text, _MATCHES)]

    def entity(self, label: str) -> Data:
        """Return an entity's texts, its facts by relation and direction, and its nearest neighbours."""
        entity, graph, facts = self._labels.find("head", label), self._trained.scorer.graph, []
        rows, targets = graph.rows[graph.edges_of(entity)], graph.targets[graph.edges_of(entity)]
        for row in np.unique(rows).tolist():
            relation, others = self._named("relation", relation_of(row)), targets[rows == row]
            is_head = row == row_of(relation_of(row))
            if is_head or relation["id"] not in self._labels.symmetric:
                listed = [self._named("head", other) for other in others[:_FACTS]]
                facts.append({"relation": relation, "is_head": is_head, "count": len(others), "others": listed})
        own, neighbours = self._named("head", entity), self._labels.ids("head", self._trained.similar(label)["entity"])
        return own | {
            "type": self._labels.types.get(own["id"]),
            "description": self._labels.descriptions.get(own["id"]),
            "facts": facts,
            "neighbours": [self._named("head", other) for other in neighbours],
        }

    def links(self, label: str) -> list[Data]:
        """Return the likeliest missing triples with this entity at either end, with their reasons."""
        trained, entity, tables = self._trained, self._labels.find("head", label), []
        presenter, domains = trained.presenter, trained.domains()
        queries = torch.tensor([[entity, relation, entity] for relation in range(len(self._labels.relations))])
        is_asked = domains.fits(queries) & domains.offered[entity]
        is_asked[:, 1] &= ~self._labels.is_symmetric()  # Those answer alike from either side.
        for own, target in zip(is_asked.T, ("tail", "head"), strict=True):
            _, triples, scores = complete(presenter, trained.engine(), domains, queries[own], target, _LINKS, None)
            tables.append(presenter.table(triples, scores, given=triples == entity))
        best = pd.concat(tables, ignore_index=True).drop_duplicates(COLUMNS).nlargest(_LINKS, "probability")
        return self._rows(trained.for_review(best, reasons=True))

    def listed(self, name: str) -> list[Data]:
        """Return the first "discoveries" or "doubts". They are worked out anew only once all have been judged."""
        with self._locks[name]:
            if name not in self._lists or all(row["verdict"] for row in self._rows(self._lists[name])):
                # Verdicts that the model has not been given yet would otherwise fill the list.
                most = _LISTED + len(self._sheet.rows())
                if name == "doubts":
                    doubts = audit(self._trained, TRUE_SHARE, reasons=True, progress=True, explained=most)
                    self._lists[name] = doubts.head(most)
                else:
                    self._lists[name] = self._trained.discover(k=most, reasons=True)
        return self._rows(self._lists[name])

    def verdicts(self) -> list[Data]:
        """Return the sheet's judged rows, the latest first, but for those with a label that the model lacks."""
        judged = [triple for triple, verdict in self._verdicts().items() if verdict][::-1]
        table = pd.DataFrame(judged, columns=COLUMNS)
        return self._rows(table[(self._labels.encode(table) >= 0).all(dim=1).numpy()])

    def reasons(self, head: str, relation: str, tail: str) -> list[Data]:
        """Return all of a triple's reasons, with their drawings."""
        return [
            {
                "kind": reason.kind,
                "sentence": reason.sentence,
                "share": reason.share and reason.share._asdict(),
                "stops": reason.stops,
                "steps": [step._asdict() for step in reason.steps],
            }
            for reason in self._trained.reasons.all(*self._labels.find_triple(head, relation, tail))
        ]

    def judge(self, head: str, relation: str, tail: str, verdict: str) -> None:
        """Write a verdict to the sheet. An empty one takes it back."""
        if verdict not in _WORDS.values():
            raise ValueError(f"A verdict is 'accept', 'reject' or empty, but got {verdict!r}.")
        ids = self._labels.find_triple(head, relation, tail)
        parts = {column: self._named(column, own) for column, own in zip(COLUMNS, ids, strict=True)}
        self._sheet.record(
            {column: part["id"] for column, part in parts.items()}
            | {f"{column}_name": part["name"] for column, part in parts.items() if self._labels.names_of(column)}
            | {"probability": f"{self._trained.probability(*ids):.4g}"}
            | {"reason": self._trained.reasons.best(torch.tensor([ids]))[0], "verdict": verdict},
            self._labels.symmetric,
        )

    def _rows(self, table: pd.DataFrame) -> list[Data]:
        rows, verdicts = [], self._verdicts()
        extras = table.reindex(columns=["probability", "note", "reason", "likelier"]).astype(object)
        for ids, (_, extra) in zip(self._labels.encode(table).tolist(), extras.iterrows(), strict=True):
            row: Data = {column: self._named(column, own) for column, own in zip(COLUMNS, ids, strict=True)}
            verdict = verdicts.get(fact_of({key: part["id"] for key, part in row.items()}, self._labels.symmetric), "")
            rows.append(row | extra.dropna().to_dict() | {"verdict": verdict})
        return rows

    def _verdicts(self) -> dict[tuple[str, ...], str]:
        rows = self._sheet.rows()
        return {fact_of(row, self._labels.symmetric): _WORDS[verdict_of(row["verdict"])] for row in rows}

    def _named(self, column: str, number: int) -> Data:
        return {"id": self._labels.of_column(column)[number], "name": self._labels.name(column, number)}
