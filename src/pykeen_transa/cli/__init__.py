"""The `pykeen-transa` command. PyKEEN takes seconds to import, so each command imports what it needs as it runs."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import pykeen_transa

from . import output

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PATH = click.Path(path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s", handlers=[_Notices()])
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            sys.exit(130)
        except (ValueError, OSError, MemoryError, RuntimeError, ImportError) as error:
            raise click.ClickException(output.as_options(str(error))) from None


class _Notices(logging.Handler):
    """Shows our own notices, and other libraries' warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            click.echo(output.as_options(record.getMessage()), err=True)


def _options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _parse_columns(_context: object, _parameter: object, text: str | None) -> list[str | int] | None:
    if text is None:
        return None
    return [int(name) - 1 if name.isdecimal() else name for name in map(str.strip, text.split(","))]


_model = click.argument("model", type=_PATH)
_format = click.option("--format", "form", type=click.Choice(output.FORMATS), default="table", show_default=True)
_device = click.option("--device", help="A torch device, such as cpu. By default CUDA, if there is one.")
_parts = _options(click.option("--head"), click.option("--relation"), click.option("--tail"))
_layout = _options(
    click.option("--columns", callback=_parse_columns, help="Head, relation and tail, by name or from 1: 2,3,1."),
    click.option("--header/--no-header", default=None, help="Whether the first row has names, if they are unusual."),
    click.option("--delimiter", help="The character between cells, if not a tab, comma or semicolon."),
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pykeen_transa")
def main() -> None:
    """Predict the missing links of a knowledge graph with TransA."""


@main.command()
@click.argument("triples", type=_FILE)
@click.option("-o", "--output", "directory", type=_PATH, required=True, help="The model folder to write.")
@click.option("--validation", type=_FILE, help="Triples for early stopping, in place of held-out ones.")
@click.option("--test", "testing", type=_FILE, help="Triples for the final metrics, in place of held-out ones.")
@click.option("--hold-out/--no-hold-out", default=True, help="Set triples aside to evaluate on, or train on all.")
@click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]")
@click.option("--epochs", type=int, help="The most epochs.")
@click.option("--embedding-dim", type=int, help="The dimension.")
@click.option("--config", type=_FILE, help="A PyKEEN experiment, such as tune's best.json, in place of our settings.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier model or checkpoint.")
@click.option("--resume", is_flag=True, help="Go on with an interrupted run.")
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
@_options(_device, _layout, _format)
def fit(form: str, **options: Any) -> None:
    """Train a model on a file of triples."""
    report = pykeen_transa.fit(**options).report
    click.echo(f"Saved epoch {report['best_epoch']} of {report['epochs']} to {options['directory']}.", err=True)
    rows = [{"split": split, **report[split]} for split in ("validation", "test") if split in report]
    if rows or form == "json":
        output.show(rows, form)


@main.command()
@_options(_model, _parts)
@click.option("--queries", type=_FILE, help="A file of triples, each with one cell empty or ?.")
@click.option("-k", type=int, default=10, show_default=True, help="How many answers.")
@click.option("--candidates", type=_FILE, help="A file of the labels to choose from, one on each line.")
@click.option("--include-known", is_flag=True, help="Count the graph's own triples as answers.")
@_options(_layout, _format)
def predict(model: Path, queries: Path | None, candidates: Path | None, form: str, **options: Any) -> None:
    """Fill in a head, a relation or a tail: give the other two."""
    parts = [options.pop(name) for name in ("head", "relation", "tail")]
    layout = {name: options.pop(name) for name in ("columns", "header", "delimiter")}
    if parts.count(None) != (1 if queries is None else 3):
        raise click.UsageError("Give two of --head, --relation and --tail, or else --queries.")
    trained = pykeen_transa.load(model)
    if candidates is not None:
        from ..graph.reader import read_labels

        options["candidates"] = read_labels(candidates, [*trained.labels.entities, *trained.labels.relations])
    if queries is None:
        output.show(trained.predict(*parts, **options), form)
    else:
        _show_with_problems(trained.predict_many(queries, **options, **layout), form)


@main.command()
@_options(_model, click.argument("triples", type=_FILE), _layout, _format)
def classify(model: Path, triples: Path, form: str, **layout: Any) -> None:
    """Say whether each row of a file is true, and how likely."""
    trained = pykeen_transa.load(model)
    if trained.report["thresholds_from"] == "training":
        click.echo("This model had no validation triples, so it will call too many new triples false.", err=True)
    _show_with_problems(trained.classify(triples, **layout), form)


@main.command()
@_options(_model, click.argument("triples", type=_FILE, required=False))
@click.option("--classification", is_flag=True, help="Measure the verdicts, not the ranks.")
@click.option("--negatives", type=_FILE, help="False triples for that, in place of drawn ones.")
@_options(_layout, _format)
def evaluate(
    model: Path, triples: Path | None, classification: bool, negatives: Path | None, form: str, **layout: Any
) -> None:
    """Measure a model on a file, or on its held-out triples."""
    trained = pykeen_transa.load(model)
    if classification or negatives:
        output.show(trained.evaluate_classification(triples, negatives, **layout), form)
        return
    breakdown = trained.rank(triples, **layout)
    if breakdown.unseen:
        click.echo(f"{breakdown.unseen} triples have a label that the model lacks, and are not ranked.", err=True)
    output.show_sections({by or "overall": breakdown.table(by) for by in (None, "category", "relation")}, form)


@main.command()
@_options(_model, _parts)
@click.option("--plot", type=_PATH, help="Draw it too, in a .png, .svg or .pdf file.")
@_format
def explain(model: Path, plot: Path | None, form: str, **parts: Any) -> None:
    """Show what makes up a triple's distance, a relation's weights, or how uneven all relations' are."""
    trained = pykeen_transa.load(model)
    if plot is not None:
        trained.plot(**parts).savefig(plot, dpi=120)
    output.show(trained.explain(**parts), form)


@main.command()
@_options(_model, click.argument("what", type=click.Choice(["entities", "relations", "matrices"])))
@click.option("--format", "form", type=click.Choice(output.FORMATS), default="csv", show_default=True)
def export(model: Path, what: str, form: str) -> None:
    """Print the vectors or the matrices, with their labels."""
    trained = pykeen_transa.load(model)
    tables = {"entities": trained.entity_embeddings, "relations": trained.relation_embeddings}
    output.show(tables.get(what, trained.matrices)().reset_index(), form)


@main.command()
@click.argument("triples", type=_FILE)
@click.option("-o", "--output", "directory", type=_PATH, required=True, help="The study's folder. Runs may share it.")
@click.option("--validation", type=_FILE, help="Triples to judge the trials on, in place of held-out ones.")
@click.option("--trials", type=int, default=20, show_default=True, help="How many trials this run adds.")
@click.option("--epochs", type=int, help="The epochs of each trial.")
@click.option("--seed", type=int, default=0, show_default=True, help="Decides the split.")
@click.option("--storage", help="An Optuna storage URL, in place of an SQLite file in the folder.")
@_options(_device, _layout, _format)
def tune(form: str, **options: Any) -> None:
    """Search for better settings than fit's own."""
    output.show(pykeen_transa.tune(**options), form)
    click.echo(f"Train the best trial with: fit --config {options['directory'] / 'best.json'}", err=True)


@main.command()
@click.argument("name")
@click.option("--data", type=click.Path(exists=True, file_okay=False), help="The set's folder, or the one above it.")
@click.option("--seed", type=int, help="In place of the experiment's.")
@_options(_device, _format)
def reproduce(form: str, **options: Any) -> None:
    """Run a tuned experiment on a benchmark set, such as wn18."""
    output.show_record(pykeen_transa.reproduce(**options), form)


def _show_with_problems(frame: Any, form: str) -> None:
    problems = frame["problem"].dropna().unique()
    output.show(frame.drop(columns="problem") if form == "table" else frame, form)
    for problem in problems:
        click.echo(problem, err=True)
    if len(problems):
        sys.exit(1)
