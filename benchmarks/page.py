"""How fast the page's API answers for a saved model: `python benchmarks/page.py MODEL`."""

import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

from pykeen_transa import load
from pykeen_transa.page.review import Review
from pykeen_transa.page.server import make_app
from pykeen_transa.page.sheet import VerdictSheet

COUNT = 50


def main(model: str, folder: str) -> None:
    trained = load(model)
    review = Review(trained, model, VerdictSheet(Path(folder, "verdicts.csv")))
    review.warm_up()
    client, times = make_app(review).test_client(), {}

    def ask(name: str, path: str, body: dict | None = None, **query: str) -> list:
        started = time.process_time(), time.perf_counter()
        response = client.open(f"/api/{path}", method="POST" if body else "GET", json=body, query_string=query)
        times.setdefault(name, []).append((time.process_time() - started[0], time.perf_counter() - started[1]))
        assert response.status_code == 200, response.text
        return response.json

    # Drawn by their facts, entities with many come up more often.
    known, draw = trained.splits.known, random.Random(0)
    for _ in range(COUNT):
        entity = int(known[draw.randrange(len(known)), draw.choice([0, 2])])
        label = trained.labels.entities[entity]
        ask("A search by 1 to 8 letters", "search", text=trained.labels.name("head", entity)[: draw.randint(1, 8)])
        ask("An entity's facts and neighbours", "entity", id=label)
        best = ask("Its ten likely links, with reasons", "links", id=label)[0]
        triple = {column: best[column]["id"] for column in ("head", "relation", "tail")}
        ask("All reasons for one link", "reasons", **triple)
        ask("A verdict", "verdicts", triple | {"verdict": "accept"})
    rows = [[name, *np.percentile(1000 * np.array(laps), [50, 95], axis=0).T.flat] for name, laps in times.items()]
    print(tabulate(rows, ["ms", "CPU, median", "CPU, 95%", "wall, median", "wall, 95%"], floatfmt=".0f"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], temporary)
