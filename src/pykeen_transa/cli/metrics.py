"""Prints metrics: for people a screenful, each figure beside popularity's, and for programs all of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

lazy import pandas as pd

from .output import notify, say, show
lazy from ..answers.breakdown import Breakdown
lazy from ..graph.names import Names

#: The most relations that a table lists and that a sentence names, and the most characters of each.
_LISTED, _NAMED, _LETTERS = 10, 5, 36
_HEADINGS = {"mrr": "MRR", "hits_at_1": "Hits@1", "hits_at_10": "Hits@10", "mean_rank": "mean rank"}
_LEGEND = "In brackets: the popularity baseline, which ranks entities by how often they occur on that side."
_MEANING = "Facts that are added later are mostly harder to find than these. `evaluate` on a later release shows those."


def show_report(report: Mapping[str, Any], names: Names, form: str) -> None:
    """Print the figures that `fit` has measured."""
    rows = [{"split": split, **report[split]} for split in ("validation", "test") if split in report]
    if form == "table" and rows:
        show([{"split": row["split"], "triples": row["triples"], **_beside_popularity(row)} for row in rows])
        say(_LEGEND)
        say(_MEANING)
        for row in rows:
            for caveat in _caveats(row, f"{row['split']} triples"):
                say(caveat)
        _say_behind(report["behind_popularity"], names, _NAMED)
    elif rows or form in ("json", "xlsx"):
        show(rows, form)


def _caveats(summary: Mapping[str, Any], triples: str) -> Iterator[str]:
    """Say which of the triples were missed by default, and which were given away."""
    if summary["unseen"]:
        yield f"{summary['unseen']:,} {triples} have a label that training lacks, and count as misses."
    if summary.get("twins"):
        others = f" The others' MRR is {summary['mrr_without_twins']:.3f}." if "mrr_without_twins" in summary else ""
        yield f"{summary['twins']:,} {triples} are in training too, reversed or under another relation.{others}"


def show_ranks(breakdown: Breakdown, names: Names, everything: bool, form: str) -> None:
    """Print the metrics overall, per category and per relation."""
    for caveat in _caveats(breakdown.summary(), "triples"):
        notify(caveat)
    tables = {by or "overall": breakdown.table(by) for by in (None, "category", "relation")}
    if len(by_entities := breakdown.table("entities")) > len(tables["overall"]):
        tables["entities"] = by_entities
    if form != "table":
        joined = pd.concat(tables, names=["by"]).reset_index("by")
        show(joined[["by", *list(tables)[1:], *tables["overall"]]], form)
        return

    behind, relations = breakdown.behind_popularity(), tables["relation"]
    relations = relations.assign(relation=relations["relation"].map(names.name))
    if everything:
        for table in (tables["overall"], tables["category"], relations):
            _show_in_full(table)
    else:
        sides = tables["overall"].set_index("side").loc[["both", "head", "tail"]].set_axis(["all", "heads", "tails"])
        categories, relations = _both_sides(tables["category"], "category"), _both_sides(relations, "relation")
        largest = relations.nlargest(_LISTED, "queries")
        if "entities" in tables:
            sides = pd.concat([sides, _both_sides(by_entities, "entities").add_suffix(" entities", axis=0)])
        rows = pd.concat([sides, categories, largest]).iterrows()
        show([{"": _cut(name), "queries": row["queries"], **_beside_popularity(row)} for name, row in rows])
        _say_left_out(len(relations) - len(largest))
    say(_LEGEND)
    _say_behind(behind, names, len(behind) if everything else _NAMED)


def show_promises(promises: pd.DataFrame, form: str) -> None:
    """Say how many facts the best answers promise, and how many of them the file has."""
    tell = say if form == "table" else notify
    for row in promises.itertuples():
        answers = f"The {row.answers:,} best answers about {row.entities} entities"
        tell(f"{answers} have probabilities that sum to {row.promised:,.0f}, and {row.found:,} are in the file.")


def show_verdicts(table: pd.DataFrame, names: Names, everything: bool, form: str) -> None:
    """Print the metrics of classification, whose first row is about all relations."""
    if form == "table":
        table = table.assign(relation=["all", *map(names.name, table["relation"][1:])])
    if everything or form != "table":
        show(table, form)
        return
    largest = table.nlargest(1 + _LISTED, "triples")
    show(largest.assign(relation=largest["relation"].map(_cut)))
    _say_left_out(len(table) - len(largest))


def _both_sides(table: pd.DataFrame, by: str) -> pd.DataFrame:
    return table[table["side"] == "both"].set_index(by)


def _show_in_full(table: pd.DataFrame) -> None:
    keys = [name for name in ("category", "relation", "side", "queries") if name in table]
    rows = []
    for row in table.to_dict("records"):
        raw = {f"raw {_HEADINGS[name]}": row[f"raw_{name}"] for name in ("mrr", "hits_at_10", "mean_rank")}
        rows.append({key: row[key] for key in keys} | _beside_popularity(row) | raw)
    show(rows)
    say("")


def _beside_popularity(row: Mapping[str, Any]) -> dict[str, str]:
    cells = {}
    for name, heading in _HEADINGS.items():
        form = ".1f" if name == "mean_rank" else ".3f"
        cells[heading] = f"{row[name]:{form}} ({row[f'popularity_{name}']:{form}})"
    return cells | ({"MRR by neighbours": f"{row['neighbours_mrr']:.3f}"} if "neighbours_mrr" in row else {})


def _say_behind(relations: Sequence[str], names: Names, most: int) -> None:
    if not relations:
        say("No relation's MRR is behind popularity's.")
        return
    listed = ", ".join(_cut(names.name(relation)) for relation in relations[:most])
    more = f", and {len(relations) - most:,} more, which evaluate --all names" if len(relations) > most else ""
    say(f"The MRR does not beat popularity's for: {listed}{more}.")


def _say_left_out(relations: int) -> None:
    if relations:
        say(f"{relations:,} smaller relations are left out; --all lists them.")


def _cut(label: str) -> str:
    """Shorten a label in its middle, as addresses and paths differ at their ends."""
    return label if len(label) <= _LETTERS else f"{label[: _LETTERS // 3]}...{label[3 - 2 * _LETTERS // 3 :]}"
