"""The evidence over TransA, TransE, RotatE and ComplEx, each trained for the same time. Prints filtered test MRR."""

import argparse
import logging
from pathlib import Path

from curves import RATES, Curve, contenders, run
from search import load
from tabulate import tabulate

from pykeen_transa import TrainedTransA, from_pipeline
from pykeen_transa.graph.splits import Splits

#: Each model in the loop that suits it best, by `curves.py`.
LOOPS = {"TransA": "shared", "TransE": "shared", "RotatE": "sLCWA", "ComplEx": "sLCWA"}
DECAY, TRIAL_SECONDS, RANKED = 0.05, 4, 400


def measure(splits: Splits, options: dict[str, object], seconds: float) -> list[float]:
    """Return the test MRR of the model alone and with the evidence, at the rate that did best in short trials."""
    trials = {rate: run(splits, options, rate, DECAY, Curve(splits, TRIAL_SECONDS, (1,), RANKED)) for rate in RATES}
    curve = Curve(splits, seconds, (1,), RANKED)
    run(splits, options, max(RATES, key=lambda rate: trials[rate][0]["mrr"]), DECAY, curve)
    labels = splits.labels
    parts = {"validation": labels.decode(splits.validation), "testing": labels.decode(splits.testing)}

    def converted(evidence: bool) -> TrainedTransA:
        training = labels.factory(splits.training, create_inverse_triples=True)
        return from_pipeline(model=curve.model, training=training, evidence=evidence, words=False, **parts)

    return [converted(evidence).report["test"]["mrr"] for evidence in (False, True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of benchmark sets")
    parser.add_argument("--seconds", type=float, default=20, help="CPU seconds of training for each model")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    graphs = {
        "CoDEx-S": (load("codex-s", options.data), contenders("codex-s")),
        "GraIL's WN18RR v2": (Splits.make(options.data / "grail/wn18rr-v2/train.tsv.gz"), contenders("wn18rr")),
    }
    for name, (splits, settings) in graphs.items():
        rows = [[model, *measure(splits, settings[model, loop], options.seconds)] for model, loop in LOOPS.items()]
        print(tabulate(rows, [name, "Alone", "With the evidence"], "github", floatfmt=".3f"), flush=True)


if __name__ == "__main__":
    main()
