"""`fit` with a set's own splits and no other option: its time, and what each part of the score adds to the test MRR."""

import argparse
import copy
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

from tabulate import tabulate

from pykeen_transa import Breakdown, TrainedTransA, load
from pykeen_transa.training.finishing import calibrate_and_measure

SETS = ["fb15k237", "wn18rr", "codex-s", "fb15k", "wn18", "kinships", "umls"]
COLUMNS = ["Data", "Popularity", "Evidence alone", "TransA alone", "Both", "Hits@10", "Seconds"]


def split_files(data: Path, name: str) -> list[str]:
    """Return the training, validation and test files. Kinships and UMLS come with PyKEEN."""
    if name in ("kinships", "umls"):
        return [str(files(f"pykeen.datasets.{name}") / f"{part}.txt") for part in ("train", "valid", "test")]
    return [str(data / name / f"{part}.tsv.gz") for part in ("train", "valid", "test")]


def timed_fit(data: Path, name: str, folder: Path) -> float:
    """Run the command, unless the folder holds an earlier run. Return its seconds, from start-up to the saved model."""
    record = folder / "seconds.txt"
    if not record.exists():
        training, validation, test = split_files(data, name)
        command = ["-m", "pykeen_transa", "fit", training, "--validation", validation, "--test", test, "-o", folder]
        command += ["--no-words"]
        started = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        record.write_text(f"{time.perf_counter() - started:.1f}")
    return float(record.read_text())


def evidence_alone(trained: TrainedTransA) -> dict[str, float]:
    """Fit the weights anew beside a model whose distances are all the same."""
    blind = copy.deepcopy(trained.model)
    blind.entity_vectors.data.zero_()
    return TrainedTransA.of(calibrate_and_measure(blind, trained.splits, {}, metrics=False)).rank().summary()


def transa_alone(trained: TrainedTransA) -> dict[str, float]:
    """Rank by PyKEEN's protocol, which takes one direction where the model has two."""
    return Breakdown.of(trained.model, trained.splits.testing, trained.splits.known, trained.labels).summary()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--data", type=Path, required=True, help="has a folder for each set, as for `reproduce`")
    parser.add_argument("--models", type=Path, help="keep the models here, and use those that are there")
    parser.add_argument("--fit-only", action="store_true", help="leave out the two columns that `fit` does not give")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            folder = Path(options.models or scratch, name)
            seconds, trained = timed_fit(options.data, name, folder), load(folder)
            both = trained.report["test"]
            alone = [None if options.fit_only else part(trained)["mrr"] for part in (evidence_alone, transa_alone)]
            rows.append([name, both["popularity_mrr"], *alone, both["mrr"], both["hits_at_10"], round(seconds)])
    print(tabulate(rows, COLUMNS, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
