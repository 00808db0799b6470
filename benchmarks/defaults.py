"""TransA beside TransE with every default, on graphs that ship with PyKEEN. Prints filtered test MRR."""

import argparse
import logging
import statistics
import warnings

from pykeen.pipeline import pipeline
from tabulate import tabulate

MODELS = {
    "TransE": {"model": "TransE"},
    "TransA, W fixed": {"model": "TransA", "model_kwargs": {"metric_update": "fixed"}},
    "TransA": {"model": "TransA"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["Kinships", "UMLS", "Nations"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=100)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    rows = []
    for dataset in options.datasets:
        for name, model in MODELS.items():
            print(f"Training {name} on {dataset} for {options.epochs} epochs", flush=True)
            runs = [
                pipeline(dataset=dataset, epochs=options.epochs, random_seed=seed, use_tqdm=False, **model)
                for seed in range(options.seeds)
            ]
            mrrs = [run.get_metric("mrr") for run in runs]
            seconds = statistics.mean(run.train_seconds + run.evaluate_seconds for run in runs)
            rows.append([dataset, name, statistics.mean(mrrs), min(mrrs), max(mrrs), round(seconds)])
    print(tabulate(rows, ["Graph", "Model", "Test MRR", "Lowest", "Highest", "Seconds"], "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
