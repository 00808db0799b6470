"""The commands that look into a model: explain and export."""

from pathlib import Path

import click

from . import options, output
from .options import PATH, Load

#: The dimensions that follow a triple's reasons on the screen.
_DIMENSIONS = 5


@click.command()
@options.head
@options.relation
@options.tail
@click.option("--plot", type=PATH, help="Draw it too, in a .png, .svg or .pdf file.")
@click.option("--dimensions", is_flag=True, help="Also show what makes up a triple's distance.")
@options.model
@options.output_format()
def explain(
    load: Load, head: str | None, relation: str | None, tail: str | None, plot: Path | None, dimensions: bool, form: str
) -> None:
    """Give a triple's probability and reasons, a relation's weights, or how uneven all relations' are."""
    trained = load()
    if plot is not None:
        trained.plot(head, relation, tail, dimensions=dimensions).savefig(plot, dpi=120)
    table = trained.explain(head, relation, tail)
    if head is None or relation is None or tail is None:
        output.show(table, form)
        return
    reasons = trained.evidence(head, relation, tail)
    if form != "table":
        # One table, in which each dimension is a row of the kind "dimension".
        import pandas as pd

        joined = pd.concat([reasons, table.astype({"dimension": "Int64"}).assign(kind="dimension")])
        joined["probability"] = joined.pop("probability").iloc[0]
        output.show(joined if form == "json" else joined.drop(columns="triples"), form)
        return
    output.say(trained.headline(*trained.labels.find_triple(head, relation, tail)))
    for kind, reason in zip(reasons["kind"], reasons["reason"], strict=True):
        output.say(f"{kind:<8}{reason}", indent=8 * " ")
    if dimensions:
        top = table.head(_DIMENSIONS)
        output.say("")
        output.say(f"{len(top)} of the {len(table)} dimensions make up {top['share'].sum():.0%} of the distance:")
        output.show(top, form)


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
