"""The command line's start-up, and the file reader beside pandas."""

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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large, small, model = Path(folder, "large.tsv"), Path(folder, "small.tsv"), Path(folder, "model")
        write_graph(large, 100_000)
        write_graph(small, 15_000)
        labels = pykeen_transa.fit(small, model, epochs=1, progress=False).labels
        head, relation = labels.entities[0], labels.relations[0]
        commands: dict[str, list[object]] = {
            "pykeen-transa --help": ["-m", "pykeen_transa", "--help"],
            "pykeen-transa predict": ["-m", "pykeen_transa", "predict", model, "--head", head, "--relation", relation],
            "import pykeen.pipeline": ["-c", "import pykeen.pipeline"],
        }
        contenders = {name: partial(command, arguments=arguments) for name, arguments in commands.items()}
        contenders["read_triples, 1 million"] = partial(read_with_ours, path=large)
        contenders["pandas.read_csv and factorize"] = partial(read_with_pandas, path=large)
        for name, timing in race(contenders, 5).items():
            print(f"| {name} | {timing.seconds:.2f} s |")


if __name__ == "__main__":
    main()
