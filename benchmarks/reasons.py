"""The reasons for one triple, on a generated graph of 81,000 triples whose largest hubs have 8,000 edges.

To compare with an earlier commit, unpack its source by `git archive COMMIT src | tar -x -C FOLDER`, and give
`--rival FOLDER/src`. Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
from tabulate import tabulate

from pykeen_transa import fit, load

PEOPLE, TOWNS, COUNTRIES, JOBS = 20_000, 500, 30, 300
#: The facts that are asked about, beside one between the two largest hubs.
ASKED = 20


def generate(random: np.random.Generator) -> list[tuple[str, str, str]]:
    """People have a town, a job and mostly their town's country, and know others in their town."""
    towns, jobs = (random.zipf(1.5, PEOPLE).clip(max=count) for count in (TOWNS, JOBS))
    countries = np.where(random.random(PEOPLE) < 0.9, towns % COUNTRIES, random.integers(COUNTRIES, size=PEOPLE))
    rows = {(f"town{town}", "in", f"country{town % COUNTRIES}") for town in towns}
    for relation, tails in (("town", towns), ("country", countries), ("job", jobs)):
        rows |= {(f"person{person}", relation, f"{relation}{tail}") for person, tail in enumerate(tails)}
    by_town = towns.argsort(kind="stable")
    for place in random.integers(PEOPLE - 5, size=24_000):
        rows.add((f"person{by_town[place]}", "knows", f"person{by_town[place + random.integers(1, 5)]}"))
    return sorted(rows)


def measure(folder: str) -> dict[str, float]:
    random = np.random.default_rng(0)
    rows = generate(random)
    trained = fit(rows, epochs=1, embedding_dim=16, progress=False)
    asked = [*(rows[place] for place in random.integers(len(rows), size=ASKED)), ("town1", "in", "country1")]
    trained.predict(*asked[0][:2])
    seconds = []
    for triple in asked:
        started = time.process_time()
        trained.evidence(*triple)
        seconds.append(time.process_time() - started)
    # Tracing would distort the times, so the slowest fact is asked about again, of a copy that has kept no counts.
    trained.save(folder)
    copy = load(folder)
    copy.predict(*asked[0][:2])
    tracemalloc.start()
    copy.evidence(*asked[np.argmax(seconds[:-1])])
    return {
        "First call, s": seconds[0],
        "Median, s": float(np.median(seconds)),
        "Slowest drawn fact, s": max(seconds[:-1]),
        "Its peak memory, MB": tracemalloc.get_traced_memory()[1] / 1e6,
        "Between two hubs, s": seconds[-1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rival", help="a folder with another version of the package")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = measure(folder)
    if options.json or not options.rival:
        print(json.dumps(ours) if options.json else tabulate(ours.items(), floatfmt=".3f"))
        return
    environment = os.environ | {"PYTHONPATH": options.rival}
    rival = json.loads(subprocess.check_output([sys.executable, __file__, "--json"], env=environment))
    rows = [[name, own, rival[name], rival[name] / own] for name, own in ours.items()]
    print(tabulate(rows, ["", "Ours", "Rival", "Rival / ours"], tablefmt="github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
