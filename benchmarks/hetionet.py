"""A user's graph as found, a sample of Hetionet: accuracy beside popularity, answers of the wrong type, screening."""

import argparse
from pathlib import Path

from pykeen_transa import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", type=Path, help="a folder that `fit` wrote for edges such as `Compound::X CtD Disease::Y`"
    )
    trained = load(parser.parse_args().model)
    test, entities = trained.report["test"], trained.labels.entities
    print(f"Test MRR {test['mrr']:.3f}, popularity {test['popularity_mrr']:.3f}")
    table = trained.evaluate().query("side == 'both'").set_index("relation")
    print("Behind popularity:", table.loc[trained.report["behind_popularity"], ["mrr", "popularity_mrr"]], sep="\n")

    compounds, diseases = (entities[entities.str.startswith(kind)] for kind in ("Compound::", "Disease::"))
    answers = trained.predict_many([[compound, "CtD", "?"] for compound in compounds])
    print(f"No disease: {(~answers['tail'].isin(diseases)).sum():,} of the {len(answers):,} top-ten answers to CtD")

    pairs = trained.predict_many([[compound, "CtD", "?"] for compound in compounds], len(diseases), candidates=diseases)
    for share in (0.5, 0.05, 0.01):
        called = trained.classify(pairs[["head", "relation", "tail"]], share)["verdict"].sum()
        print(f"true_share={share}: {called:,} of {len(pairs):,} new compound-disease pairs are called true")


if __name__ == "__main__":
    main()
