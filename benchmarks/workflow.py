"""The command line's start-up, and the file reader beside pandas."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from scale import write_graph
from timing import Clock, race

import pykeen_transa


def command(clock: Clock, arguments: list[object]) -> None:
    run = partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)
    run()
    clock.repeat(run)


def read_with_pandas(clock: Clock, path: Path) -> None:
    def read() -> None:
        frame = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
        pd.factorize(pd.concat([frame[0], frame[2]]))
        pd.factorize(frame[1])

    clock.repeat(read)


def read_with_ours(clock: Clock, path: Path) -> None:
    clock.repeat(partial(pykeen_transa.read_triples, path))


def time_commands(folder: Path) -> None:
    graph, model = folder / "graph.tsv", folder / "model"
    write_graph(graph, 15_000)
    labels = pykeen_transa.fit(graph, model, epochs=1, progress=False).labels
    head, relation = labels.entities[0], labels.relations[0]
    commands: dict[str, list[object]] = {
        "pykeen-transa --help": ["-m", "pykeen_transa", "--help"],
        "pykeen-transa predict": ["-m", "pykeen_transa", "predict", model, "--head", head, "--relation", relation],
        "import pykeen.pipeline": ["-c", "import pykeen.pipeline"],
    }
    contenders = {name: partial(command, arguments=arguments) for name, arguments in commands.items()}
    for name, timing in race(contenders, 5).items():
        print(f"| {name} | {timing.seconds:.2f} s |")


def time_reading(folder: Path) -> None:
    """Ours also sorts the labels, checks the columns, drops duplicates and builds a TriplesFactory."""
    contenders = {}
    for millions in (1, 10):
        path = folder / f"{millions}.tsv"
        write_graph(path, millions * 100_000)
        contenders[f"{millions} ours"] = partial(read_with_ours, path=path)
        contenders[f"{millions} pandas"] = partial(read_with_pandas, path=path)
    timings = race(contenders, 3)
    print("| Triples | read_triples | pandas.read_csv and factorize | Ratio |")
    for millions in (1, 10):
        ours, theirs = timings[f"{millions} ours"], timings[f"{millions} pandas"]
        cells = " | ".join(f"{timing.seconds:.2f} s, {timing.gigabytes:.1f} GB" for timing in (ours, theirs))
        print(f"| {millions} million | {cells} | {ours.seconds / theirs.seconds:.2f} |")


def main() -> None:
    parts = {"commands": time_commands, "reading": time_reading}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        for name in [only] if only else parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
