"""Every job on one graph, through Python, the command and the page, with its ratio to `fit`.

In Python a job starts from a freshly loaded model, so its time includes building the indexes that it needs. "Again" is
a second call, for the jobs that take under two seconds. The page has warmed up, as `serve` does. Numba compiles its
kernels on the first run after an install, so discard that run.
"""

import argparse
import io
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import pandas as pd
from tabulate import tabulate

from pykeen_transa import TrainedTransA, fit, load
from pykeen_transa.answers.negatives import draw_negatives, sample
from pykeen_transa.page.review import Review
from pykeen_transa.page.server import make_app
from pykeen_transa.page.sheet import VerdictSheet

WAYS = ["python", "command", "page"]
#: The rows of `predict_many` and of `classify`.
ROWS = 1000
#: An update brings this share of new triples. They are corrupted facts, which take as long as true ones.
NEW = 0.01


class Job(NamedTuple):
    """A call on a model, the command's arguments but the model's folder, and the page's request."""

    python: Callable[[TrainedTransA], object]
    command: list[object] | None = None
    page: str | None = None


def make_jobs(model: Path, folder: Path) -> dict[str, Job]:
    """Write the jobs' input files into the folder. The one triple that is asked about is a likely missing one."""
    trained = load(model)
    labels, known = trained.labels, trained.splits.known
    facts = sample(known, max(ROWS, round(NEW * len(known))))
    false = labels.decode(draw_negatives(facts, known, len(labels.entities)))
    queries, triples, news = (folder / f"{name}.csv" for name in ("queries", "triples", "news"))
    labels.decode(facts[:ROWS]).assign(tail="?").to_csv(queries, index=False)
    pd.concat([labels.decode(facts[: ROWS // 2]), false[: ROWS // 2]]).to_csv(triples, index=False)
    false[: max(1, round(NEW * len(known)))].to_csv(news, index=False)

    head, relation, _ = labels.decode(facts[:1]).iloc[0]
    tail = trained.predict(head, relation, include_known=True, reasons=True)["tail"].iloc[-1]
    query = [f"--head={head}", f"--relation={relation}"]
    entity, triple = urlencode({"id": head}), urlencode({"head": head, "relation": relation, "tail": tail})
    updating = ["update", news, "--output", folder / "updated", "--overwrite"]
    return {
        "load": Job(lambda _: load(model)),
        "predict": Job(lambda own: own.predict(head, relation), ["predict", *query], f"links?{entity}"),
        "predict_many": Job(lambda own: own.predict_many(queries), ["predict", "--queries", queries]),
        "classify": Job(lambda own: own.classify(triples), ["classify", triples]),
        "evaluate": Job(lambda own: own.evaluate(), ["evaluate"]),
        "explain": Job(
            lambda own: own.evidence(head, relation, tail), ["explain", *query, f"--tail={tail}"], f"reasons?{triple}"
        ),
        "discover": Job(lambda own: own.discover(progress=False), ["discover"]),
        "discover_reasons": Job(
            lambda own: own.discover(reasons=True, progress=False), ["discover", "--reasons"], "discoveries"
        ),
        "similar": Job(lambda own: own.similar(head), ["similar", "--", head], f"entity?{entity}"),
        "audit": Job(lambda own: own.audit(progress=False), ["audit"], "doubts"),
        "update": Job(lambda own: own.update(news, progress=False), updating),
        "update_no_train": Job(lambda own: own.update(news, train=False, progress=False), [*updating, "--no-train"]),
        "export": Job(lambda own: own.entity_embeddings().to_csv(folder / "vectors.csv"), ["export", "entities"]),
    }


def cpu_time() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds_of(clock: Callable[[], float], work: Callable[..., object], *arguments: object) -> float:
    started = clock()
    work(*arguments)
    return clock() - started


def run_command(*arguments: object) -> None:
    command = [sys.executable, "-m", "pykeen_transa", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")


def open_page(model: Path, folder: Path) -> Callable[[str], None]:
    """Return a function that makes a request to the page's API."""
    review = Review(load(model), model.name, VerdictSheet(folder / "verdicts.csv"))
    review.warm_up()
    client = make_app(review).test_client()

    def request(path: str) -> None:
        with redirect_stderr(io.StringIO()):  # Its progress bars have no switch.
            response = client.get(f"/api/{path}")
        if response.status_code != 200:
            sys.exit(f"{path} failed: {response.text}")

    return request


def measure(options: argparse.Namespace, folder: Path) -> dict[str, dict[str, float]]:
    """Return the seconds of each job in each way."""
    timed = partial(seconds_of, cpu_time if options.cpu else time.perf_counter)
    model, times = options.model or folder / "model", {}
    if not model.exists():
        times["fit"] = {"python": timed(lambda: fit(options.graph, model, progress=False))}
        if "command" in options.ways and "fit" in (options.jobs or ["fit"]):
            times["fit"]["command"] = timed(run_command, "fit", *options.graph, "--output", folder / "again")
    jobs = make_jobs(model, folder)
    if unknown := set(options.jobs or ()) - {"fit", *jobs}:
        sys.exit(f"There is no job {', '.join(unknown)}. Choose from fit, {', '.join(jobs)}.")
    request = open_page(model, folder) if "page" in options.ways else None
    for name, job in jobs.items():
        if options.jobs and name not in options.jobs:
            continue
        own = times[name] = {}
        if "python" in options.ways:
            trained = load(model)
            own["python"] = timed(job.python, trained)
            if own["python"] < 2:
                own["again"] = timed(job.python, trained)
        if "command" in options.ways and job.command:
            own["command"] = timed(run_command, job.command[0], model, *job.command[1:])
        if request and job.page:
            own["page"] = timed(request, job.page)
        print(name, *(f"{way} {seconds:.2f} s" for way, seconds in own.items()), sep=", ", file=sys.stderr)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, nargs="*", help="files of triples to fit")
    parser.add_argument("--model", type=Path, help="a stored model in place of fitting; if new, where to keep the fit")
    parser.add_argument("--fit-seconds", type=float, help="what the stored model's fit took, for the ratios")
    parser.add_argument("--jobs", nargs="+", help="only these rows of the table")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, which suits one thread on a busy machine")
    options = parser.parse_args()
    if not (options.graph or (options.model and options.model.exists())):
        parser.error("Give a graph to fit, or a stored --model.")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        times = measure(options, Path(folder))

    fitting = times.get("fit", {}).get("python", options.fit_seconds)
    rows = []
    for name, own in times.items():
        ratios = [own[way] / fitting if fitting and way in own else None for way in WAYS]
        rows.append([name, *map(own.get, ("python", "again", "command", "page")), *ratios])
    headers = ["Job", "Python, s", "Again, s", "Command, s", "Page, s", "Python / fit", "Command / fit", "Page / fit"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
