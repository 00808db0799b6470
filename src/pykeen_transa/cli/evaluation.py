"""The command that measures a model."""

from pathlib import Path

import click

from ..io.layout import Layout
from . import metrics, options, output
from .messages import notify
from .options import FILE_OR_INPUT, Load


@click.command()
@options.model
@click.argument("triples", type=FILE_OR_INPUT, required=False)
@click.option("--classification", is_flag=True, help="Measure the verdicts, not the ranks.")
@click.option("--negatives", type=FILE_OR_INPUT, help="False triples for that, in place of held-out or drawn ones.")
@click.option("--include-trained", is_flag=True, help="Measure the triples that the model trained on too.")
@click.option("--all", "everything", is_flag=True, help="Print every relation and side, and the raw ranks too.")
@options.layout
@options.output_format()
def evaluate(
    load: Load,
    triples: Path | None,
    classification: bool,
    negatives: Path | None,
    include_trained: bool,
    everything: bool,
    layout: Layout,
    form: str,
) -> None:
    """Measure a model on a file, or on its held-out triples."""
    from ..answers.promises import check_promises

    options.check_one_input(triples, negatives)
    trained = load()
    if classification or negatives:
        table = trained.evaluate_classification(triples, negatives, include_trained=include_trained, **layout)
        metrics.show_verdicts(table, trained.labels.names_of("relation"), everything, form)
        return
    breakdown = trained.rank(triples, include_trained=include_trained, **layout)
    for caveat in metrics.caveats(breakdown.summary(), "triples"):
        notify(caveat)
    metrics.show_ranks(breakdown, trained.labels.names_of("relation"), everything, form)
    if triples is not None:
        promises = check_promises(trained, breakdown.triples, progress=True)
        metrics.show_promises(promises, output.say if form == "table" else notify)


COMMANDS = [evaluate]
