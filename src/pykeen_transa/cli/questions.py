"""The commands that ask a stored model. Options that a command does not name go to the method of the same name."""

import gc
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from ..io.layout import Layout
from . import metrics, options, output
from .options import FILE_OR_INPUT, PATH
from .output import notify
lazy from ..answers.promises import check_promises
lazy from ..io.reader import read_labels
lazy from ..page.review import Review
lazy from ..page.server import listen
lazy from ..page.sheet import VerdictSheet
lazy from ..trained import TrainedTransA, load

#: How many of a triple's dimensions `explain` shows on the screen, and how many triples `audit` does.
_DIMENSIONS, _DOUBTS = 5, 20


@click.command()
@options.triple
@click.option("--queries", type=FILE_OR_INPUT, help="A file of triples, each with one cell empty or ?.")
@click.option("-k", type=int, default=10, show_default=True, help="How many answers.")
@click.option("--candidates", type=FILE_OR_INPUT, help="A file of the labels to choose from, one on each line.")
@click.option("--include-known", is_flag=True, help="Count the graph's own triples as answers.")
@options.any_type
@options.reasons
@options.model
@options.layout
@options.output_format("ttl")
@options.base
def predict(
    model: Path, device: str, queries: Path | None, layout: Layout, form: str, base: str | None, **arguments: Any
) -> None:
    """Fill in a head, a relation or a tail: give the other two."""
    head, relation, tail, candidates = map(arguments.pop, ("head", "relation", "tail", "candidates"))
    if [head, relation, tail].count(None) != (1 if queries is None else 3):
        raise click.UsageError("Give two of --head, --relation and --tail, or else --queries.")
    options.check_one_input(queries, candidates)
    trained = _load(model, device)
    arguments["candidates"] = candidates and read_labels(candidates, trained.labels, layout["encoding"])
    if queries is None:
        answers = trained.predict(head, relation, tail, **arguments)
    else:
        answers = trained.predict_many(queries, **arguments, **layout)
    output.show_triples(answers, form, trained.labels.prefixes, base)


@click.command()
@options.model
@click.argument("triples", type=FILE_OR_INPUT)
@click.option("--true-share", default=0.5, show_default=True, help="The share of the rows that you expect to be true.")
@options.layout
@options.output_format()
def classify(model: Path, device: str, triples: Path, true_share: float, layout: Layout, form: str) -> None:
    """Say whether each row of a file is true, and how likely."""
    trained = _load(model, device)
    if trained.report["thresholds_from"] == "training":
        notify("This model had no validation triples, so it will call too many new triples false.")
    judged = trained.classify(triples, true_share, **layout)
    if trained_on := int(judged["in_training"].sum()):
        notify(f"The model trained on {trained_on:,} of these rows, which flatters them. To check them, run audit.")
    output.show_triples(judged, form)


@click.command()
@options.triple
@click.option("--heads", type=FILE_OR_INPUT, help="A file of the heads to choose from, one on each line.")
@click.option("--tails", type=FILE_OR_INPUT, help="The same for the tails.")
@click.option("-k", type=int, default=100, show_default=True, help="How many triples.")
@click.option("--exact", is_flag=True, help="Ask every query of a large search, which is slower but misses nothing.")
@options.any_type
@options.reasons
@options.model
@options.progress
@options.output_format("ttl")
@options.base
def discover(model: Path, device: str, form: str, base: str | None, **arguments: Any) -> None:
    """List the likeliest missing triples of an entity, a relation or the whole graph."""
    options.check_one_input(arguments["heads"], arguments["tails"])
    trained = _load(model, device)
    arguments |= {end: read_labels(arguments[end], trained.labels) for end in ("heads", "tails") if arguments[end]}
    output.show_triples(trained.discover(**arguments), form, trained.labels.prefixes, base)


@click.command()
@options.model
@click.argument("entity")
@click.option("--relation", help="Measure by this relation's metric, and not by the mean of all.")
@click.option("-k", type=int, default=10, show_default=True, help="How many entities.")
@options.any_type
@options.output_format()
def similar(model: Path, device: str, form: str, **arguments: Any) -> None:
    """List an entity's nearest neighbours."""
    output.show(_load(model, device).similar(**arguments), form)


@click.command()
@options.model
@click.argument("triples", type=FILE_OR_INPUT, required=False)
@click.option("--classification", is_flag=True, help="Measure the verdicts, not the ranks.")
@click.option("--negatives", type=FILE_OR_INPUT, help="False triples for that, in place of held-out or drawn ones.")
@click.option("--include-trained", is_flag=True, help="Measure the triples that the model trained on too.")
@click.option("--all", "everything", is_flag=True, help="Print every relation and side, and the raw ranks too.")
@options.layout
@options.output_format()
def evaluate(model: Path, device: str, everything: bool, layout: Layout, form: str, **arguments: Any) -> None:
    """Measure a model on a file, or on its held-out triples."""
    triples, negatives, classification = map(arguments.pop, ("triples", "negatives", "classification"))
    options.check_one_input(triples, negatives)
    trained = _load(model, device)
    names = trained.labels.names_of("relation")
    if classification or negatives:
        table = trained.evaluate_classification(triples, negatives, **arguments, **layout)
        metrics.show_verdicts(table, names, everything, form)
        return
    breakdown = trained.rank(triples, **arguments, **layout)
    metrics.show_ranks(breakdown, names, everything, form)
    if triples is not None:
        metrics.show_promises(check_promises(trained, breakdown.triples, progress=True), form)


@click.command()
@options.triple
@click.option("--plot", type=PATH, help="Draw it too, in a .png, .svg or .pdf file.")
@click.option("--dimensions", is_flag=True, help="Also show what makes up a triple's distance.")
@options.model
@options.output_format()
def explain(model: Path, device: str, plot: Path | None, dimensions: bool, form: str, **triple: Any) -> None:
    """Give a triple's probability and reasons, a relation's weights, or how uneven all relations' are."""
    trained = _load(model, device)
    if plot is not None:
        trained.plot(**triple, dimensions=dimensions).savefig(plot, dpi=120)
    table = trained.explain(**triple)
    if None in triple.values():
        output.show(table, form)
        return
    reasons = trained.evidence(**triple)
    if form != "table":
        # One table, in which each dimension is a row of the kind "dimension".
        joined = pd.concat([reasons, table.astype({"dimension": "Int64"}).assign(kind="dimension")])
        joined["probability"] = joined.pop("probability").iloc[0]
        output.show(joined if form == "json" else joined.drop(columns="triples"), form)
        return
    output.say(trained.headline(*trained.labels.find_triple(**triple)))
    for kind, reason in zip(reasons["kind"], reasons["reason"], strict=True):
        output.say(f"{kind:<8}{reason}", indent=8 * " ")
    if dimensions:
        top = table.head(_DIMENSIONS)
        click.echo(f"\n{len(top)} of the {len(table)} dimensions make up {top['share'].sum():.0%} of the distance:")
        output.show(top)


@click.command()
@options.model
@click.argument("what", type=click.Choice(["entities", "relations", "matrices"]))
@options.output_format(default="csv")
def export(model: Path, device: str, what: str, form: str) -> None:
    """Print the vectors or the matrices, with their labels."""
    method = {"entities": "entity_embeddings", "relations": "relation_embeddings", "matrices": "matrices"}[what]
    output.show(getattr(_load(model, device), method)().reset_index(), form)


@click.command()
@click.argument("model", type=PATH)
@click.option("-k", type=click.IntRange(1), help=f"How many triples.  [default: {_DOUBTS} as a table, else all]")
@options.reasons
@options.device
@options.progress
@options.output_format()
def audit(model: Path, device: str | None, k: int | None, form: str, **arguments: Any) -> None:
    """List the graph's own triples that are most likely wrong."""
    judged = _load(model, device).audit(**arguments)
    shown = judged.head(k or (_DOUBTS if form == "table" else len(judged)))
    output.show_triples(shown, form)
    if k is None and len(shown) < len(judged):
        notify(f"These are the least likely of {len(judged):,} triples. --format csv lists all.")


@click.command()
@click.option("--verdicts", type=PATH, help="The CSV file that verdicts go to.  [default: MODEL.verdicts.csv]")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 takes any free one.")
@options.model
def serve(model: Path, device: str, verdicts: Path | None, port: int) -> None:
    """Look into a model and judge its answers, on a page that only this computer can open."""
    trained, folder = _load(model, device), model.resolve()
    sheet = VerdictSheet(verdicts or folder.with_name(f"{folder.name}.verdicts.csv"))
    sheet.check()
    review = Review(trained, folder.name, sheet)
    server = listen(review, port)
    review.warm_up()
    click.echo(f"Open http://127.0.0.1:{server.port}/ in a browser. Ctrl-C stops.")
    notify(f"Verdicts go to {sheet.path}. Give that file to update.")
    server.serve_forever()


def _load(model: Path, device: str | None) -> TrainedTransA:
    """Importing torch makes a million lasting objects. The collector would walk them often, and once more on exit."""
    gc.disable()
    try:
        return load(model, device)
    finally:
        gc.freeze()
        gc.enable()


COMMANDS = [predict, classify, discover, similar, evaluate, explain, export, audit, serve]
