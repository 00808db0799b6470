"""`discover` on a whole graph beside its `fit`, and how much of the exact list it finds."""

import argparse
import logging
import time
from pathlib import Path

import pandas as pd
import torch
from answers import split_files
from graphs import generate

from pykeen_transa import TrainedTransA, fit, load
from pykeen_transa.answers import discovery
from pykeen_transa.graph.labels import is_among

K = 1000


def fitted(name: str, data: Path) -> TrainedTransA:
    if name == "many-relations":
        return fit(pd.DataFrame(generate(4000, 3000, 16_000).numpy()), words=False, progress=False)
    training, validation, testing = split_files(data, name)
    return fit(training, validation=validation, testing=testing, words=False, progress=False)


def recall(trained: TrainedTransA, found: pd.DataFrame, every: int) -> str:
    """Search some relations exactly, and count their triples that belong in the list, and those that it has."""
    relations = torch.arange(len(trained.labels.relations))[::every]
    parts = trained.presenter, trained.engine(), trained.domains()
    triples, scores = discovery.discover(*parts, relations, None, None, K, progress=False, exact=True)
    due, listed = triples[scores >= found["score"].min()], trained.labels.encode(found)
    listed = torch.cat([listed, listed[trained.presenter.mostly_symmetric[listed[:, 1]]].flip(1)])
    return f"{int(is_among(due, listed).sum())} of {len(due)}, in {len(relations)} relations"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", help="a set in --data, many-relations (3,000 over 16,000 triples), or a model folder")
    parser.add_argument("--data", type=Path, help="a folder of benchmark sets")
    parser.add_argument("--recall", type=int, metavar="N", help="also search every N-th relation exactly")
    options = parser.parse_args()
    logging.disable(logging.WARNING)

    is_saved, started = Path(options.graph, "model.json").exists(), time.perf_counter()
    trained = load(options.graph) if is_saved else fitted(options.graph, options.data)
    ready = time.perf_counter()
    found = trained.discover(k=K, progress=False)
    fit_seconds, seconds = ready - started, time.perf_counter() - ready
    beside = "" if is_saved else f", fit: {fit_seconds:.1f} s, ratio {seconds / fit_seconds:.2f}"
    print(f"discover: {seconds:.1f} s{beside}", flush=True)
    if options.recall:
        print(f"Found of the exact top {K:,}: {recall(trained, found, options.recall)}")


if __name__ == "__main__":
    main()
