"""The commands that answer questions about triples: predict and classify."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..graph.layout import Layout
from . import options, output
from .messages import notify
from .options import FILE_OR_INPUT, Load

if TYPE_CHECKING:
    import pandas as pd

    from ..trained import TrainedTransA


@click.command()
@options.head
@options.relation
@options.tail
@click.option("--queries", type=FILE_OR_INPUT, help="A file of triples, each with one cell empty or ?.")
@click.option("-k", type=int, default=10, show_default=True, help="How many answers.")
@click.option("--candidates", type=FILE_OR_INPUT, help="A file of the labels to choose from, one on each line.")
@click.option("--include-known", is_flag=True, help="Count the graph's own triples as answers.")
@options.model
@options.layout
@options.output_format()
def predict(
    load: Load,
    head: str | None,
    relation: str | None,
    tail: str | None,
    queries: Path | None,
    k: int,
    candidates: Path | None,
    include_known: bool,
    layout: Layout,
    form: str,
) -> None:
    """Fill in a head, a relation or a tail: give the other two."""
    if [head, relation, tail].count(None) != (1 if queries is None else 3):
        raise click.UsageError("Give two of --head, --relation and --tail, or else --queries.")
    options.check_one_input(queries, candidates)
    trained = load()
    labels = _read_labels(candidates, trained, layout.get("encoding"))
    if queries is None:
        output.show(trained.predict(head, relation, tail, k, candidates=labels, include_known=include_known), form)
    else:
        answers = trained.predict_many(queries, k, candidates=labels, include_known=include_known, **layout)
        _show_with_problems(answers, form)


@click.command()
@options.model
@click.argument("triples", type=FILE_OR_INPUT)
@options.layout
@options.output_format()
def classify(load: Load, triples: Path, layout: Layout, form: str) -> None:
    """Say whether each row of a file is true, and how likely."""
    trained = load()
    if trained.report["thresholds_from"] == "training":
        notify("This model had no validation triples, so it will call too many new triples false.")
    _show_with_problems(trained.classify(triples, **layout), form)


def _read_labels(path: Path | None, trained: "TrainedTransA", encoding: str | None = None) -> list[str] | None:
    from ..graph.reader import read_labels

    if path is None:
        return None
    return read_labels(path, [*trained.labels.entities, *trained.labels.relations], encoding)


def _show_with_problems(frame: "pd.DataFrame", form: str) -> None:
    problems = frame["problem"].dropna().unique()
    output.show(frame.drop(columns="problem") if form == "table" else frame, form)
    for problem in problems:
        notify(problem)
    if len(problems):
        sys.exit(1)


COMMANDS = [predict, classify]
