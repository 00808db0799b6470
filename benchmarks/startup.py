"""One `predict` command on stored models, beside importing the libraries that it cannot do without."""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from pykeen_transa import load

IMPORTS = [sys.executable, "-c", "import torch, pandas, numba"]


def run(command: list[str]) -> tuple[float, float]:
    """Return the seconds that a command takes, on the clock and on the CPU."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="Model folders, such as a small one and a large one.")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    print("| Model | Triples | `predict` | `import torch, pandas, numba` | Ratio | Ratio of CPU times |")
    print("|---|---|---|---|---|---|")
    for folder in options.models:
        splits = load(folder).splits
        head, relation, _ = splits.labels.decode(splits.training[len(splits.training) // 2 :][:1]).iloc[0]
        predict = [sys.executable, "-m", "pykeen_transa", "predict", str(folder), f"--head={head}"]
        predict.append(f"--relation={relation}")
        run(predict)  # The first run compiles the kernels.
        laps = [(*run(predict), *run(IMPORTS)) for _ in range(options.rounds)]
        ours, our_cpu, theirs, their_cpu = map(statistics.median, zip(*laps, strict=True))
        ratios = f"{ours / theirs:.2f}x | {our_cpu / their_cpu:.2f}x"
        print(f"| {folder.name} | {len(splits.known):,} | {ours:.2f} s | {theirs:.2f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
