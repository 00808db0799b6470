"""The commands that look into a model: explain and export."""

from pathlib import Path

import click

from . import options, output
from .options import PATH, Load


@click.command()
@options.head
@options.relation
@options.tail
@click.option("--plot", type=PATH, help="Draw it too, in a .png, .svg or .pdf file.")
@options.model
@options.output_format()
def explain(load: Load, head: str | None, relation: str | None, tail: str | None, plot: Path | None, form: str) -> None:
    """Show what makes up a triple's distance, a relation's weights, or how uneven all relations' are."""
    trained = load()
    if plot is not None:
        trained.plot(head, relation, tail).savefig(plot, dpi=120)
    output.show(trained.explain(head, relation, tail), form)


@click.command()
@options.model
@click.argument("what", type=click.Choice(["entities", "relations", "matrices"]))
@options.output_format(default="csv")
def export(load: Load, what: str, form: str) -> None:
    """Print the vectors or the matrices, with their labels."""
    trained = load()
    tables = {
        "entities": trained.entity_embeddings,
        "relations": trained.relation_embeddings,
        "matrices": trained.matrices,
    }
    output.show(tables[what]().reset_index(), form)


COMMANDS = [explain, export]
