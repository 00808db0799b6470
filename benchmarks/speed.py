"""One table of time and peak memory: TransA beside the strongest simple rival, and beside PyKEEN's own route."""

import argparse
import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jobs
import parts
from graphs import SHAPES, Graph
from pykeen.pipeline import pipeline
from timing import Timing, race

from pykeen_transa import recommended_options
from pykeen_transa.training import settings

OURS = "TransA"
#: The model as `model="TransA"` gives it, which has a full W.
FULL = {"model": "TransA", "optimizer_kwargs": {"lr": 0.003}, "training_kwargs": {"batch_size": 2048}}
SPARSE = {"name": "TransA", "sparse": True}
DIAGONAL = {
    "name": "TransA",
    "embedding_dim": 128,
    "loss": "crossentropy",
    "entity_constrainer": None,
    "metric_form": "diagonal",
    "metric_update": "step",
    "irreflexive": True,
}
#: The searches' time depends on the model, so they get one that has been trained for this many epochs.
EPOCHS = 20


class Case(NamedTuple):
    """A race between ours and its rivals. With `flops`, the rivals' times are scaled to as much arithmetic."""

    name: str
    rounds: int
    contenders: dict[str, Callable[..., None]]
    flops: float | None = None


def search_cases(data: Path | None, models: Path) -> Iterator[Case]:
    graph = Graph("wn18rr", data)
    for form, rivals in (("diagonal", {"matrix product": 1.0, "cdist": 1.0}), ("full", {"score_t": 0.03})):
        options = {"graph": graph, "model": models / f"{form}.pkl"}
        for name, job, ours in (("Test ranks", jobs.ranking, "TransA"), ("Top 10 x 10,000", jobs.top_ten, "top_k")):
            contenders = {OURS: partial(job, route=ours, **options)}
            contenders |= {rival: partial(job, route=rival, share=share, **options) for rival, share in rivals.items()}
            if job is jobs.ranking:
                contenders["PyKEEN's evaluator"] = partial(job, route="rankbased", share=0.03, **options)
            yield Case(f"{name}, WN18RR, {form}", 3, contenders)
    contenders = {OURS: partial(jobs.scoring, graph=graph, dim=100)}
    contenders |= {f"{library}'s sgemm": partial(jobs.sgemm, library=library) for library in ("torch", "numpy")}
    flops = jobs.SCORED_QUERIES * SHAPES["wn18rr"][0] * 100 * 101
    yield Case("All scores of 128 queries, WN18RR, full, d = 100", 3, contenders, flops)


def slcwa(negatives: int) -> dict[str, Any]:
    return {"name": "slcwa", "negative_sampler_kwargs": {"num_negs_per_pos": negatives}}


def adagrad_epochs(data: Path | None, model: dict[str, Any], batch: int = 1024, negatives: int = 16) -> partial[None]:
    loop = slcwa(negatives) | {"optimizer": "adagrad", "optimizer_kwargs": {}}
    return partial(jobs.epochs, graph=Graph("wn18rr", data), model=model, loop=loop, batch=batch)


def shared_epochs(data: Path | None) -> partial[None]:
    return partial(jobs.epochs, graph=Graph("fb15k237", data), model=DIAGONAL, loop={"name": "shared"}, batch=2048)


def training_cases(data: Path | None) -> Iterator[Case]:
    def beside_transe(graph: str, loop: dict[str, Any], batch: int, share: float = 1.0, **model: Any) -> dict[str, Any]:
        job = partial(jobs.epochs, graph=Graph(graph, data), loop=loop, batch=batch, share=share)
        return {name: partial(job, model={"name": name, **model}) for name in (OURS, "TransE")}

    plain = partial(jobs.plain_shared_epochs, graph=Graph("fb15k237", data), dim=128, negatives=256, batch=2048)
    contenders = {OURS: shared_epochs(data), "plain torch": plain}
    yield Case("Epoch, FB15k-237, diagonal, d = 128, 256 shared negatives", 3, contenders)
    yield Case("Epoch, WN18, batch 256, 1 negative", 3, beside_transe("wn18", slcwa(1), 256))
    yield Case("Epoch, WN18, batch 1,024, 16 negatives", 3, beside_transe("wn18", slcwa(16), 1024))
    contenders = {OURS: adagrad_epochs(data, SPARSE), "TransE": adagrad_epochs(data, {"name": "TransE"})}
    yield Case("Epoch, WN18RR, sparse Adagrad, batch 1,024, 16 negatives", 7, contenders)
    yield Case("Epoch, CoDEx-S, LCWA", 3, beside_transe("codex-s", {"name": "lcwa"}, 256, 0.2, loss="crossentropy"))
    job = partial(jobs.default_pipeline, graph=Graph("kinships", data), num_epochs=10)
    yield Case("`pipeline`, Kinships, 10 epochs", 3, {name: partial(job, model=name) for name in (OURS, "TransE")})


def part_cases(data: Path | None) -> Iterator[Case]:
    """Each kernel and patch beside the same job without it. One that gains less than a fifth is not worth its code."""
    graph, sparse = Graph("wn18rr", data), adagrad_epochs(data, SPARSE)
    small = partial(jobs.epochs, graph=Graph("kinships", data), model={"name": "TransA"}, loop=slcwa(1), batch=256)
    for part, work, job in (
        ("the kernels for triples", "a sparse epoch", sparse),
        (
            "the kernels for triples",
            "all training triples, diagonal",
            partial(jobs.triple_scoring, graph=graph, dim=128),
        ),
        ("the kernel for all pairs", "all scores of 128 queries", partial(jobs.scoring, graph=graph, dim=50)),
        ("the kernel for shared negatives", "an epoch", shared_epochs(data)),
        ("the Adagrad kernel", "a sparse epoch", sparse),
        ("joint scoring", "a sparse epoch, batch 256, 1 negative", adagrad_epochs(data, SPARSE, 256, 1)),
        ("hiding objects from the collector", "an epoch on Kinships", small),
        ("releasing the heap's holes", "memory of PyKEEN's evaluator", partial(jobs.stock_evaluation, graph=graph)),
    ):
        yield Case(f"With {part}: {work}", 5, {OURS: job, "without": partial(parts.without, part=part, job=job)})


def process_cases() -> Iterator[Case]:
    code = (
        "import torch; from pykeen.pipeline import pipeline; from pykeen.triples import CoreTriplesFactory as Factory\n"
        "graph = Factory(torch.randint(2034, (32888, 3)) % torch.tensor([2034, 42, 2034]), 2034, 42)\n"
        "pipeline(model={!r}, training=graph, testing=graph.clone_and_exchange_triples(graph.mapped_triples[:1828]))"
    )
    for name, compiled in (("in a new process", True), ("after an install", False)):
        job = partial(jobs.new_process, compiled=compiled)
        contenders = {model: partial(job, code=code.format(model)) for model in (OURS, "TransE")}
        yield Case(f"First `pipeline` {name}, 2,000 entities", 2 if compiled else 1, contenders)


def train_models(graph: Graph, models: Path) -> None:
    dataset = graph.load()
    models.mkdir(parents=True, exist_ok=True)
    for form, options in (("diagonal", recommended_options(dataset.training)), ("full", FULL)):
        if not (models / f"{form}.pkl").exists():
            options = settings.override(options, None, EPOCHS, 0) | {"device": "cpu", "evaluator": "TransA"}
            options["use_tqdm"] = False
            pipeline(training=dataset.training, testing=dataset.validation, **options).save_model(
                models / f"{form}.pkl"
            )


def row(case: Case, timings: dict[str, Timing]) -> list[str]:
    def seconds(timing: Timing) -> str:
        return f"{'~' * timing.extrapolated}{timing.seconds:.3g} s"

    ours = timings.pop(OURS)
    for timing in timings.values() if case.flops else ():
        timing.seconds *= case.flops / (2 * jobs.SGEMM_SIZE**3)
    (rival, best), *others = sorted(timings.items(), key=lambda item: item[1].seconds)
    memory = f"{ours.gigabytes:.1f} / {best.gigabytes:.1f}"
    if case.flops or case.contenders[OURS].func is jobs.new_process:
        memory = ""
    rest = "; ".join(f"{name}, {seconds(timing)}" for name, timing in others)
    return [case.name, seconds(ours), f"{rival}, {seconds(best)}", f"{best.seconds / ours.seconds:.2f}x", memory, rest]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression that picks cases by name")
    parser.add_argument("--data", type=Path, help="a folder of benchmark sets; by default, graphs are generated")
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models between runs")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    options = parser.parse_args()
    timer = time.process_time if options.cpu_time else time.perf_counter
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        models = options.models or Path(temporary)
        searches = list(search_cases(options.data, models))
        cases = [*searches, *training_cases(options.data), *part_cases(options.data), *process_cases()]
        chosen = [case for case in cases if re.search(options.only, case.name)]
        if any(case in searches and not case.flops for case in chosen):
            train_models(Graph("wn18rr", options.data), models)
        print("| Work | TransA | Strongest rival | Speed-up | GB, ours / rival's | Other rivals |\n" + "|---" * 6 + "|")
        for case in chosen:
            print("|", " | ".join(row(case, race(case.contenders, case.rounds, timer))), "|", flush=True)


if __name__ == "__main__":
    main()
