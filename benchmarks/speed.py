"""One table of time and peak memory: TransA beside PyKEEN's TransE and a plain torch TransA."""

import argparse
import logging
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jobs
import wn18
from graphs import SHAPES, Graph
from timing import Timing, race

OURS, TRANSE, PLAIN = "TransA", "TransE", "plain"


class Case(NamedTuple):
    """A race. Each contender but TransE and the plain TransA gets a row."""

    name: str
    rounds: int
    contenders: dict[str, Callable[..., None]]
    flops: float | None = None


def both(job: Callable[..., None], plain: float | None = None, **options: Any) -> dict[str, Callable[..., None]]:
    """The same job for TransA and TransE, and for the plain TransA on the share `plain` of it."""
    contenders = {name: partial(job, model=name, **options) for name in (OURS, TRANSE)}
    return contenders | ({PLAIN: partial(job, model=PLAIN, **options | {"share": plain})} if plain else {})


def cases(data: Path | None, models: Path) -> Iterator[Case]:
    wn, fb = Graph("wn18", data), Graph("fb15k", data)
    for dim, share in ((50, 1.0), (200, 0.2)):
        rank, trained = partial(jobs.ranking, graph=wn, dim=dim), models / f"{dim}.pkl"
        contenders = both(rank, plain=0.0064, evaluator="rankbased", share=share)
        contenders[OURS] = partial(rank, model=trained, evaluator="TransA")
        contenders["stock evaluator"] = partial(rank, model=trained, evaluator="rankbased")
        yield Case(f"WN18 test ranking, trained, d = {dim}", 1, contenders)
    rank = partial(jobs.ranking, graph=Graph("kinships", data), dim=50, evaluator="rankbased")
    pruning = {OURS: partial(rank, model=OURS, evaluator="TransA"), "stock evaluator": partial(rank, model=OURS)}
    yield Case("Kinships test ranking", 7, both(rank, plain=1.0) | pruning)

    call = partial(jobs.calls, graph=wn, dim=50)
    contenders = {OURS: partial(call, model=models / "50.pkl", call="top_k")}
    contenders[TRANSE] = partial(call, model=TRANSE, call="predict_target", share=0.01)
    yield Case("WN18 top 10 for 10,000 queries, trained, d = 50", 3, contenders)
    for dim in (50, 77, 100, 200):
        contenders = {OURS: partial(call, model=OURS, dim=dim, call="score_t")}
        contenders |= {f"sgemm {library}": partial(jobs.sgemm, library=library) for library in ("torch", "numpy")}
        flops = jobs.SCORED_QUERIES * SHAPES["wn18"][0] * dim * (dim + 1)
        yield Case(f"WN18 scoring all entities for 128 queries, d = {dim}", 7, contenders, flops)

    epoch = partial(jobs.epochs, graph=wn, dim=50)
    yield Case("WN18 epoch, batch 256, 1 negative", 3, both(epoch, plain=0.2, batch=256, negatives=1))
    contenders = both(epoch, plain=0.1, batch=1024, negatives=16)
    contenders["sparse"] = partial(contenders[OURS], sparse=True)
    contenders["sparse, 10 x the entities"] = partial(contenders[OURS], sparse=True, spread=10)
    yield Case("WN18 epoch, batch 1,024, 16 negatives", 5, contenders)
    contenders = both(epoch, plain=0.01, graph=fb, dim=100, batch=1024, negatives=16)
    yield Case("FB15k epoch, d = 100, batch 1,024, 16 negatives", 1, contenders)

    # The share of an LCWA epoch and of predict_all that is run, and the epochs of an HPO trial.
    for name, lcwa, everything, trial in (
        ("nations", 1, 1, 20),
        ("codex-s", 0.2, 0.02, 3),
        ("fb15k237", 0.003, 1e-4, 1),
    ):
        options = {"graph": Graph(name, data), "dim": 50}
        share = 0.2 if name == "fb15k237" else 1.0
        yield Case(f"{name} sLCWA epoch", 3, both(jobs.epochs, batch=256, negatives=1, share=share, **options))
        yield Case(f"{name} LCWA epoch", 3, both(jobs.epochs, batch=256, negatives=None, share=lcwa, **options))
        for function, share in (("score_r", 1), ("predict_triples", 1), ("predict_all", everything)):
            yield Case(f"{name} {function}", 5, both(jobs.calls, call=function, share=share, **options))
        yield Case(f"{name} HPO trial", 1, both(jobs.hpo_trial, graph=options["graph"], num_epochs=trial))
    yield from process_cases()


def process_cases() -> Iterator[Case]:
    hidden = "import sys; sys.modules['pykeen_transa'] = None\n"
    load = "from pykeen.pipeline import pipeline\n"
    contenders = {OURS: partial(jobs.new_process, code=load), TRANSE: partial(jobs.new_process, code=hidden + load)}
    yield Case("import, with and without the plugin", 3, contenders)
    large = (
        "import torch; from pykeen.triples import CoreTriplesFactory as Factory\n"
        "graph = Factory(torch.randint(2034, (32888, 3)) % torch.tensor([2034, 42, 2034]), 2034, 42)\n"
        "pipeline(model={!r}, training=graph, testing=graph.clone_and_exchange_triples(graph.mapped_triples[:1828]))"
    )
    for name, code in (("nations", "pipeline(model={!r}, dataset='Nations')"), ("codex-s shape", large)):
        contenders = {model: partial(jobs.new_process, code=load + code.format(model)) for model in (OURS, TRANSE)}
        contenders["nothing compiled yet"] = partial(contenders[OURS], compiled=False)
        yield Case(f"{name} first pipeline call in a new process", 1, contenders)


def rows(case: Case, timings: dict[str, Timing]) -> Iterator[list[str]]:
    def show(timing: Timing | None) -> str:
        if timing is None:
            return ""
        seconds = f"{timing.seconds:,.0f}" if timing.seconds >= 100 else f"{timing.seconds:.3g}"
        memory = "" if case.contenders[OURS].func is jobs.new_process else f", {timing.gigabytes:.1f} GB"
        return f"{'~' * timing.extrapolated}{seconds} s{memory}"

    transe, plain = timings.pop(TRANSE, None), timings.pop(PLAIN, None)
    sgemm = [timings.pop(name).seconds for name in list(timings) if name.startswith("sgemm")]
    for name, ours in timings.items():
        ratios = [f"{other.seconds / ours.seconds:.3g}x" if other else "" for other in (transe, plain)]
        rate = 2 * jobs.SGEMM_SIZE**3 / min(sgemm) if sgemm else None
        share = f"{case.flops / ours.seconds / rate:.0%} of {rate / 1e9:.0f} GFLOP/s" if rate else ""
        if name == OURS:
            yield [case.name, show(ours), show(transe), ratios[0], show(plain), ratios[1], share]
        else:
            yield [f"... {name}", show(ours), "", ratios[0], "", ratios[1], ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression that picks cases by name")
    parser.add_argument("--data", type=Path, help="a folder of benchmark sets; by default, graphs are generated")
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models between runs")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        models = options.models or Path(temporary)
        chosen = [case for case in cases(options.data, models) if re.search(options.only, case.name)]
        for dim, epochs in ((50, 50), (200, 20)):
            if any(f"trained, d = {dim}" in case.name for case in chosen) and not (models / f"{dim}.pkl").exists():
                result = wn18.train(Graph("wn18", options.data), dim, epochs)
                models.mkdir(parents=True, exist_ok=True)
                result.save_model(models / f"{dim}.pkl")
                print(f"Trained at d = {dim}: {wn18.describe(result)}", file=sys.stderr)
        print("| Work | TransA | TransE | Speed-up | Plain TransA | Speed-up | Share of sgemm |\n" + "|---" * 7 + "|")
        for case in chosen:
            for row in rows(case, race(case.contenders, case.rounds)):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
