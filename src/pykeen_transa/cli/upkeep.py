"""The commands that look after a graph: audit, update and serve."""

from pathlib import Path

import click

import pykeen_transa

from ..io.layout import Layout
from . import metrics, options, output
from .messages import notify
from .options import FILE_OR_INPUT, PATH

#: The triples that audit's table shows, unless it is told otherwise.
_ON_SCREEN = 20


@click.command()
@click.argument("model", type=PATH)
@click.option("-k", type=click.IntRange(1), help=f"How many triples.  [default: {_ON_SCREEN} as a table, else all]")
@options.reasons
@options.device
@options.progress
@options.output_format()
def audit(model: Path, k: int | None, reasons: bool, device: str | None, progress: bool, form: str) -> None:
    """List the graph's own triples that are most likely wrong."""
    judged = pykeen_transa.load(model, device).audit(reasons=reasons, progress=progress)
    shown = judged.head(k or (_ON_SCREEN if form == "table" else len(judged)))
    output.show_answers(shown, form)
    if k is None and len(shown) < len(judged):
        notify(f"These are the least likely of {len(judged):,} triples. --format csv lists all.")


@click.command()
@click.argument("model", type=PATH)
@click.argument("triples", type=FILE_OR_INPUT, nargs=-1)
@click.option("-o", "--output", "directory", type=PATH, required=True, help="The folder for the new model.")
@click.option("--remove", type=FILE_OR_INPUT, help="A file of facts to take out.")
@click.option("--negatives", type=FILE_OR_INPUT, help="A file of false triples.")
@options.names
@options.vectors
@options.symmetric
@click.option("--train/--no-train", default=True, help="Train on, or let the news count at once.")
@click.option("--overwrite", is_flag=True, help="Replace a model in that folder, though never MODEL itself.")
@options.device
@options.progress
@options.layout
@options.output_format()
def update(
    model: Path,
    triples: tuple[Path, ...],
    directory: Path,
    remove: Path | None,
    negatives: Path | None,
    names: tuple[Path, ...],
    vectors: Path | None,
    symmetric: bool | list[str],
    train: bool,
    overwrite: bool,
    device: str | None,
    progress: bool,
    layout: Layout,
    form: str,
) -> None:
    """Give a model new triples or a sheet of verdicts, and save the result as another."""
    from ..storage.destination import claim
    from ..training.interruptions import holding_back_ctrl_c

    if not (triples or remove or negatives or names or vectors):
        raise click.UsageError("Give TRIPLES, --remove, --negatives, --names or --vectors.")
    options.check_one_input(*triples, remove, negatives, *names)
    if model.exists() and directory.exists() and directory.samefile(model):
        raise click.UsageError("The earlier model is kept, so --output must be another folder than MODEL.")
    with claim(directory) as destination:
        destination.begin(resume=False, overwrite=overwrite)
        updated = pykeen_transa.load(model, device).update(
            triples,
            remove=remove,
            negatives=negatives,
            names=names or None,
            vectors=vectors,
            symmetric=symmetric,
            train=train,
            progress=progress,
            **layout,
        )
        with holding_back_ctrl_c("Saving the model"):
            updated.save(directory, overwrite or destination.is_free_for(updated.report["run"]))
    notify(f"Saved the updated model to {directory}.")
    metrics.show_report(updated.report, updated.labels.names_of("relation"), form)


@click.command()
@click.argument("model", type=PATH)
@click.option("--verdicts", type=PATH, help="The CSV file that verdicts go to.  [default: MODEL.verdicts.csv]")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 takes any free one.")
@click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
def serve(model: Path, verdicts: Path | None, port: int, device: str) -> None:
    """Look into a model and judge its answers, on a page that only this computer can open."""
    from ..io.verdicts import VerdictSheet
    from ..page.review import Review
    from ..page.server import listen

    trained, folder = pykeen_transa.load(model, device), model.resolve()
    sheet = VerdictSheet(verdicts or folder.with_name(f"{folder.name}.verdicts.csv"))
    sheet.check()
    review = Review(trained, folder.name, sheet)
    server = listen(review, port)
    review.warm_up()
    click.echo(f"Open http://127.0.0.1:{server.port}/ in a browser. Ctrl-C stops.")
    notify(f"Verdicts go to {sheet.path}. Give that file to update.")
    server.serve_forever()


COMMANDS = [audit, update, serve]
