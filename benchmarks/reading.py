"""The reader beside pandas.read_csv and factorizing, taking turns in one process."""

import argparse
import csv
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pykeen_transa.io.reader import read

FORMS = {"TSV": ("\t", csv.QUOTE_MINIMAL), "CSV, all quoted": (",", csv.QUOTE_ALL)}


def write_graph(path: Path, triples: int, delimiter: str, quoting: int) -> None:
    """A tenth as many entities as triples, and 1,000 relations."""
    rng = np.random.default_rng(0)
    entities = np.array([f"entity_{number}" for number in range(triples // 10)], object)
    relations = np.array([f"relation_{number}" for number in range(1000)], object)
    columns = [rng.choice(labels, triples) for labels in (entities, relations, entities)]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(
            zip(*columns, strict=True)
        )


def read_with_pandas(path: Path, delimiter: str, **options: object) -> None:
    frame = pd.read_csv(path, sep=delimiter, header=None, **options)
    pd.factorize(pd.concat([frame[0], frame[2]]))
    pd.factorize(frame[1])


def race(contenders: list[Callable[[], object]], rounds: int) -> list[tuple[float, float]]:
    """Return each contender's median wall and CPU time."""
    laps: list[list[tuple[float, float]]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, own in zip(contenders, laps, strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            contender()
            own.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [(statistics.median(wall for wall, _ in own), statistics.median(cpu for _, cpu in own)) for own in laps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"Seconds and ratios, as wall time (CPU time). pandas {pd.__version__}.")
    # By its defaults, pandas makes 7 of "007" and a gap of "NA", but its newer versions are then far quicker.
    print("| Triples | File | Ours | pandas, labels as text | Ratio | pandas, its defaults | Ratio |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph"
        for millions in arguments.millions:
            for form, (delimiter, quoting) in FORMS.items():
                write_graph(path, millions * 10**6, delimiter, quoting)
                by_default = partial(read_with_pandas, path, delimiter)
                as_text = partial(by_default, dtype=str, keep_default_na=False)
                ours, *theirs = race([partial(read, path), as_text, by_default], arguments.rounds)
                figures = [ours, *(pair for own in theirs for pair in (own, np.divide(ours, own)))]
                cells = " | ".join(f"{wall:.2f} ({cpu:.2f})" for wall, cpu in figures)
                print(f"| {millions} million | {form} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
