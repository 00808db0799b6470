"""The commands that answer questions about the graph: predict, classify, discover and similar."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..io.layout import Layout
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
@options.any_type
@options.reasons
@options.model
@options.layout
@options.output_format(turtle=True)
@options.base
def predict(
    load: Load,
    head: str | None,
    relation: str | None,
    tail: str | None,
    queries: Path | None,
    k: int,
    candidates: Path | None,
    include_known: bool,
    any_type: bool,
    reasons: bool,
    layout: Layout,
    form: str,
    base: str | None,
) -> None:
    """Fill in a head, a relation or a tail: give the other two."""
    if [head, relation, tail].count(None) != (1 if queries is None else 3):
        raise click.UsageError("Give two of --head, --relation and --tail, or else --queries.")
    options.check_one_input(queries, candidates)
    trained = load()
    labels = _read_labels(candidates, trained, layout.get("encoding"))
    if queries is None:
        answers = trained.predict(
            head, relation, tail, k, candidates=labels, include_known=include_known, any_type=any_type, reasons=reasons
        )
    else:
        answers = trained.predict_many(
            queries, k, candidates=labels, include_known=include_known, any_type=any_type, reasons=reasons, **layout
        )
    _show(answers, trained, form, base)


@click.command()
@options.model
@click.argument("triples", type=FILE_OR_INPUT)
@click.option("--true-share", default=0.5, show_default=True, help="The share of the rows that you expect to be true.")
@options.layout
@options.output_format()
def classify(load: Load, triples: Path, true_share: float, layout: Layout, form: str) -> None:
    """Say whether each row of a file is true, and how likely."""
    trained = load()
    if trained.report["thresholds_from"] == "training":
        notify("This model had no validation triples, so it will call too many new triples false.")
    judged = trained.classify(triples, true_share, **layout)
    if trained_on := int(judged["in_training"].sum()):
        notify(f"The model trained on {trained_on:,} of these rows, which flatters them. To check them, run audit.")
    _show(judged, trained, form)


@click.command()
@options.head
@options.relation
@options.tail
@click.option("--heads", type=FILE_OR_INPUT, help="A file of the heads to choose from, one on each line.")
@click.option("--tails", type=FILE_OR_INPUT, help="The same for the tails.")
@click.option("-k", type=int, default=100, show_default=True, help="How many triples.")
@options.any_type
@options.reasons
@options.model
@options.progress
@options.output_format(turtle=True)
@options.base
def discover(
    load: Load,
    head: str | None,
    relation: str | None,
    tail: str | None,
    heads: Path | None,
    tails: Path | None,
    k: int,
    any_type: bool,
    reasons: bool,
    progress: bool,
    form: str,
    base: str | None,
) -> None:
    """List the likeliest missing triples of an entity, a relation or the whole graph."""
    options.check_one_input(heads, tails)
    trained = load()
    among_heads, among_tails = _read_labels(heads, trained), _read_labels(tails, trained)
    found = trained.discover(
        head,
        relation,
        tail,
        k,
        heads=among_heads,
        tails=among_tails,
        any_type=any_type,
        reasons=reasons,
        progress=progress,
    )
    _show(found, trained, form, base)


@click.command()
@options.model
@click.argument("entity")
@click.option("--relation", help="Measure by this relation's metric, and not by the mean of all.")
@click.option("-k", type=int, default=10, show_default=True, help="How many entities.")
@options.any_type
@options.output_format()
def similar(load: Load, entity: str, relation: str | None, k: int, any_type: bool, form: str) -> None:
    """List an entity's nearest neighbours."""
    output.show(load().similar(entity, k, relation=relation, any_type=any_type), form)


def _read_labels(path: Path | None, trained: TrainedTransA, encoding: str | None = None) -> list[str] | None:
    from ..io.lists import read_labels

    return None if path is None else read_labels(path, trained.labels, encoding)


def _show(frame: pd.DataFrame, trained: TrainedTransA, form: str, base: str | None = None) -> None:
    """Print the answers, and then the problems of the rows that have none."""
    problems = frame["problem"].dropna().unique() if "problem" in frame else []
    if form == "ttl":
        answers = frame.dropna(subset="score")
        if "note" in answers and (noted := answers["note"].notna()).any():
            notify(
                f"Left out {noted.sum():,} answers that a hierarchy implies or contradicts. Other formats mark them."
            )
            answers = answers[~noted]
        output.show_turtle(answers, trained.labels.prefixes, base)
    else:
        output.show_answers(frame.drop(columns="problem", errors="ignore") if form == "table" else frame, form)
    for problem in problems:
        notify(problem)
    if len(problems):
        sys.exit(1)


COMMANDS = [predict, classify, discover, similar]
