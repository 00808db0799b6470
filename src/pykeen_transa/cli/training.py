"""The commands that train: fit, update, tune and reproduce."""

from pathlib import Path
from typing import Any

import click

import pykeen_transa

from ..io.layout import Layout
from . import metrics, options, output
from .options import FILE, FILE_OR_INPUT, PATH
from .output import notify
lazy from ..storage.destination import claim
lazy from ..training.interruptions import holding_back_ctrl_c

type Files = tuple[Path, ...]


@click.command()
@click.argument("triples", type=FILE_OR_INPUT, nargs=-1, required=True)
@click.option("-o", "--output", "directory", type=PATH, required=True, help="The model folder to write.")
@click.option("--validation", type=FILE_OR_INPUT, help="Triples for early stopping, in place of held-out ones.")
@click.option("--test", "testing", type=FILE_OR_INPUT, help="Triples for the final metrics, in place of held-out ones.")
@click.option("--negatives", type=FILE_OR_INPUT, help="False triples, to set the thresholds and to test them.")
@options.names
@options.vectors
@options.symmetric
@click.option("--evidence/--no-evidence", default=True, help="Weigh paths and priors, or go by the distance alone.")
@click.option("--words/--no-words", default=True, help="Weigh names and descriptions too, or the structure alone.")
@click.option("--hold-out/--no-hold-out", default=True, help="Set triples aside to evaluate on, or train on all.")
@click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]")
@click.option("--epochs", type=int, help="The most epochs.")
@click.option("--embedding-dim", type=int, help="The dimension.")
@click.option("--config", type=FILE, help="A PyKEEN experiment, such as tune's best.json, in place of our settings.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier model or checkpoint.")
@click.option("--resume", is_flag=True, help="Go on with an interrupted run.")
@options.progress
@options.device
@options.layout
@options.output_format()
def fit(triples: Files, directory: Path, names: Files, layout: Layout, form: str, **arguments: Any) -> None:
    """Train a model on files of triples, or on standard input as -."""
    options.check_one_input(*triples, *names, *(arguments[name] for name in ("validation", "testing", "negatives")))
    trained = pykeen_transa.fit(triples, directory, names=names or None, **arguments, **layout)
    report = trained.report
    notify(f"Saved epoch {report['best_epoch']} of {report['epochs']} to {directory}.")
    metrics.show_report(report, trained.labels.names_of("relation"), form)


@click.command()
@click.argument("model", type=PATH)
@click.argument("triples", type=FILE_OR_INPUT, nargs=-1)
@click.option("-o", "--output", "directory", type=PATH, required=True, help="The folder for the new model.")
@click.option("--remove", type=FILE_OR_INPUT, help="A file of facts to take out.")
@click.option("--negatives", type=FILE_OR_INPUT, help="A file of false triples.")
@options.names
@options.vectors
@options.symmetric
@click.option("--train/--no-train", default=True, help="Train on, or let the changes count at once.")
@click.option("--overwrite", is_flag=True, help="Replace a model in that folder, though never MODEL itself.")
@options.device
@options.progress
@options.layout
@options.output_format()
def update(model: Path, directory: Path, overwrite: bool, layout: Layout, form: str, **arguments: Any) -> None:
    """Give a model new triples or a sheet of verdicts, and save the result as another."""
    triples, names, device = map(arguments.pop, ("triples", "names", "device"))
    files = [*triples, *names, *(arguments[name] for name in ("remove", "negatives", "vectors"))]
    if not any(files):
        raise click.UsageError("Give TRIPLES, --remove, --negatives, --names or --vectors.")
    options.check_one_input(*files)
    if model.exists() and directory.exists() and directory.samefile(model):
        raise click.UsageError("The earlier model is kept, so --output must be another folder than MODEL.")
    with claim(directory) as destination:
        destination.begin(resume=False, overwrite=overwrite)
        updated = pykeen_transa.load(model, device).update(triples, names=names or None, **arguments, **layout)
        with holding_back_ctrl_c("Saving the model"):
            updated.save(directory, overwrite or destination.is_free_for(updated.report["run"]))
    notify(f"Saved the updated model to {directory}.")
    metrics.show_report(updated.report, updated.labels.names_of("relation"), form)


@click.command()
@click.argument("triples", type=FILE_OR_INPUT, nargs=-1, required=True)
@click.option("-o", "--output", "directory", type=PATH, required=True, help="The study's folder. Runs may share it.")
@click.option("--validation", type=FILE_OR_INPUT, help="Triples to judge the trials on, in place of held-out ones.")
@click.option("--test", "testing", type=FILE_OR_INPUT, help="The test triples that you will give to fit.")
@options.symmetric
@click.option("--trials", type=int, default=20, show_default=True, help="How many trials this run adds.")
@click.option("--epochs", type=int, help="The epochs of each trial.")
@click.option("--seed", type=int, default=0, show_default=True, help="Decides the split and each trial's training.")
@click.option("--storage", help="An Optuna storage URL, in place of an SQLite file in the folder.")
@options.device
@options.layout
@options.output_format()
def tune(triples: Files, directory: Path, layout: Layout, form: str, **arguments: Any) -> None:
    """Search for better settings than fit's own."""
    options.check_one_input(*triples, arguments["validation"], arguments["testing"])
    output.show(pykeen_transa.tune(triples, directory, **arguments, **layout), form)
    notify(f"Train the best trial with: fit --config {directory / 'best.json'}")


@click.command()
@click.argument("name")
@click.option("--data", type=click.Path(exists=True, file_okay=False), help="The set's folder, or the one above it.")
@click.option("--seed", type=int, help="In place of the experiment's.")
@options.device
@options.output_format()
def reproduce(form: str, **arguments: Any) -> None:
    """Run a tuned experiment on a benchmark set, such as wn18."""
    output.show_record(pykeen_transa.reproduce(**arguments), form)


COMMANDS = [fit, update, tune, reproduce]
