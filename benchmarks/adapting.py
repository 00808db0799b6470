"""Does adapting W pay under `recommended_options`? Prints its MRR beside that of W fixed at the best of three scales.

Each graph is the training file of a data set, with a share split off at random to be ranked. The model is alone, and is
trained and ranked by PyKEEN's `pipeline`.
"""

import argparse
import logging
import multiprocessing
import sys
import warnings
from functools import cache, partial
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory

from pykeen_transa import recommended_options

#: The graphs on which the settings were chosen, and those that had no part in that.
HALVES = {
    "tuning": ["ilpc-large", "fb15k237", "hetionet", "ilpc-small", "codex-s"]
    + [f"grail/{source}-v2" for source in ("fb237", "nell", "wn18rr")],
    "held out": ["hpo"]
    + [f"grail/{source}-v{version}" for source in ("fb237", "nell", "wn18rr") for version in (1, 4)],
}
#: The files that are not `train.tsv.gz`, and their numbers of header rows.
FILES = {"hetionet": ("edges.sif.gz", 1), "hpo": ("old.tsv", 0)}
#: The runs on each graph: the rule, and a factor on the recommended scale.
RUNS = [("step", 1.0), ("fixed", 1 / 3), ("fixed", 1.0), ("fixed", 3.0)]


@cache
def split(data: Path, graph: str, inverse: bool) -> list[TriplesFactory]:
    file, header_rows = FILES.get(graph, ("train.tsv.gz", 0))
    rows = pd.read_csv(data / graph / file, sep="\t", header=None, skiprows=header_rows, dtype=str, na_filter=False)
    triples = TriplesFactory.from_labeled_triples(rows.to_numpy(str), create_inverse_triples=inverse)
    share = 0.03 if triples.num_triples > 30_000 else 0.1  # Fewer test triples would be mostly noise.
    return triples.split([1 - share, share], random_state=0)


def run(data: Path, device: str, job: tuple[str, bool, tuple[str, float]]) -> dict[str, object]:
    graph, inverse, (update, factor) = job
    training, testing = split(data, graph, inverse)
    options = recommended_options(training)
    options["model_kwargs"]["metric_update"] = update
    options["model_kwargs"]["metric_scale"] *= factor
    options["training_loop_kwargs"]["automatic_memory_optimization"] = False
    result = pipeline(training=training, testing=testing, device=device, random_seed=0, use_tqdm=False, **options)
    record = {"graph": graph, "inverse": inverse, "update": update, "factor": factor, "mrr": result.get_metric("mrr")}
    print(record, file=sys.stderr, flush=True)
    return record


def start_worker() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=[graph for half in HALVES.values() for graph in half])
    parser.add_argument("--data", type=Path, required=True, help="a folder with a folder for each graph")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    jobs = product(options.graphs, (False, True), RUNS)
    with multiprocessing.get_context("spawn").Pool(options.processes, start_worker) as pool:
        records = pd.DataFrame(pool.imap(partial(run, options.data, options.device), jobs))

    best = records.pivot_table("mrr", ["graph", "inverse"], "update", aggfunc="max")
    table = best.assign(gain=best["step"] - best["fixed"])[["step", "fixed", "gain"]]
    for half, graphs in HALVES.items():
        rows = table[table.index.isin(graphs, level="graph")]
        print(f"\n{half}: mean gain {rows['gain'].mean():.3f}, least {rows['gain'].min():.3f}")
        print(rows.reset_index().to_markdown(index=False, floatfmt=".3f"))


if __name__ == "__main__":
    main()
