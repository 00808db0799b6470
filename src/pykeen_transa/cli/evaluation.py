"""The command that measures a model."""

from pathlib import Path

import click

from ..graph.layout import Layout
from . import options, output
from .messages import notify
from .options import FILE_OR_INPUT, Load


@click.command()
@options.model
@click.argument("triples", type=FILE_OR_INPUT, required=False)
@click.option("--classification", is_flag=True, help="Measure the verdicts, not the ranks.")
@click.option("--negatives", type=FILE_OR_INPUT, help="False triples for that, in place of held-out or drawn ones.")
@click.option("--include-trained", is_flag=True, help="Measure the triples that the model trained on too.")
@options.layout
@options.output_format()
def evaluate(
    load: Load,
    triples: Path | None,
    classification: bool,
    negatives: Path | None,
    include_trained: bool,
    layout: Layout,
    form: str,
) -> None:
    """Measure a model on a file, or on its held-out triples."""
    options.check_one_input(triples, negatives)
    trained = load()
    if classification or negatives:
        output.show(
            trained.evaluate_classification(triples, negatives, include_trained=include_trained, **layout), form
        )
        return
    breakdown = trained.rank(triples, include_trained=include_trained, **layout)
    if breakdown.unseen:
        notify(f"{breakdown.unseen} triples have a label that the model lacks, and are not ranked.")
    output.show_sections({by or "overall": breakdown.table(by) for by in (None, "category", "relation")}, form)


COMMANDS = [evaluate]
