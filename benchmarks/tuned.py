"""The tuned ranking experiments, as `reproduce` runs them, and the same models ranked without the irreflexive rule."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from search import load

from pykeen_transa import Breakdown, experiment
from pykeen_transa.core.tables import Tables
from pykeen_transa.training import settings
from pykeen_transa.training.pipeline import train

SETS = ["kinships", "codex-s", "wn18rr", "wn18", "fb15k237", "fb15k"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--data", type=Path, required=True, help="a folder of benchmark sets")
    arguments = parser.parse_args()
    print("| Name | MRR | Hits@10 | Without the irreflexive rule | CPU seconds |")
    for name in arguments.sets:
        splits, started = load(name, arguments.data), time.process_time()
        options = settings.override(settings.read_experiment(experiment(name))["pipeline"], None, None, None)
        model = Tables.of(train(splits, options, "cpu").model)
        ranked = splits.testing, splits.known, splits.labels
        results = Breakdown.of(model, *ranked).summary()
        seconds = time.process_time() - started
        without = Breakdown.of(replace(model, irreflexive_rows=None), *ranked).summary()
        figures = f"{results['mrr']:.3f} | {results['hits_at_10']:.3f} | {without['mrr']:.3f} | {seconds:.0f}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
