"""What a saved model is asked: how fast `predict` answers, and how good and how fast `discover` is."""

import argparse
import dataclasses
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from jobs import CHUNK
from plain import by_cdist
from tabulate import tabulate

from pykeen_transa import TrainedTransA, load
from pykeen_transa.features.embedding import distances
from pykeen_transa.graph.labels import is_among, only_seen
from pykeen_transa.graph.overlap import symmetric_relations
from pykeen_transa.graph.splits import no_triples


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def predict(trained: TrainedTransA, count: int = 10_000) -> None:
    """Time the top ten of many queries beside a bare search that neither weighs, filters nor labels, and of one."""
    training = trained.splits.training
    asked = training[torch.randperm(len(training), generator=torch.Generator().manual_seed(0))[:count]]
    queries, model = trained.labels.decode(asked).assign(tail="?"), trained.model.requires_grad_(False)

    def bare() -> None:
        for pairs in asked[:, :2].split(CHUNK):
            by_cdist(model)(pairs).topk(10, largest=False)

    trained.predict_many(queries[:500])
    laps = [(seconds_of(lambda: trained.predict_many(queries)), seconds_of(bare)) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*laps, strict=True))
    single = [seconds_of(lambda row=row: trained.predict(row[0], row[1])) for row in queries[:100].to_numpy()]
    print(f"predict_many: {ours:.2f} s, cdist and topk: {theirs:.2f} s, ratio {ours / theirs:.2f}")
    print(f"predict: median {1000 * statistics.median(single):.1f} ms, slowest of 100 {1000 * max(single):.1f} ms")


def discover(trained: TrainedTransA, k: int = 1000, rivals: bool = True) -> None:
    """Hide the test triples, and count those in the graph-wide top k."""
    hidden = only_seen(trained.splits.testing)
    trained = dataclasses.replace(trained, splits=dataclasses.replace(trained.splits, testing=no_triples()))
    started = time.perf_counter()
    found = trained.discover(k=k, progress=False)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"discover: {seconds:.1f} s, peak {peak:.2f} GB, promised {found['probability'].sum():.0f}")

    lists = {"probability": trained.labels.encode(found)}
    if rivals:
        lists |= {"distance": by_distance(trained, k), "popularity": by_popularity(trained, k)}
    symmetric = symmetric_relations(trained.splits.known, len(trained.labels.relations))
    hidden = torch.cat([hidden, hidden[symmetric[hidden[:, 1]]].flip(1)])
    rows = [[name, int(is_among(each, hidden).sum()), len(each[:, 1].unique())] for name, each in lists.items()]
    print(tabulate(rows, ["Ordered by", f"Hidden triples in the top {k:,}", "Relations"], "github"))


def by_distance(trained: TrainedTransA, k: int) -> torch.Tensor:
    """Return the k unknown triples with the shortest distance."""
    plain = dataclasses.replace(trained, reranker=None)
    lists = [plain.discover(relation=relation, k=k, progress=False) for relation in plain.labels.relations]
    triples = plain.labels.encode(pd.concat(lists))
    return triples[distances(plain.model, triples).argsort()[:k]]


def by_popularity(trained: TrainedTransA, k: int) -> torch.Tensor:
    """Return the k unknown triples that chance would most often give, were each relation's heads and tails shuffled."""
    known, lists, scores = trained.splits.known, [], []
    for relation in range(len(trained.labels.relations)):
        own = known[known[:, 1] == relation]
        (heads, head_counts), (tails, tail_counts) = (own[:, side].unique(return_counts=True) for side in (0, 2))
        products = torch.outer(head_counts, tail_counts).flatten() / len(own)
        values, places = products.topk(min(len(products), len(own) + 2 * k))
        triples = torch.stack([heads[places // len(tails)], 0 * places + relation, tails[places % len(tails)]], dim=1)
        is_new = ~is_among(triples, own) & (triples[:, 0] != triples[:, 2])
        lists.append(triples[is_new])
        scores.append(values[is_new])
    return torch.cat(lists)[torch.cat(scores).topk(k).indices]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=["predict", "discover"])
    parser.add_argument("model", type=Path, help="a folder that `fit` wrote")
    parser.add_argument("--no-rivals", action="store_true", help="leave out discover's two other orderings")
    options = parser.parse_args()
    if options.question == "predict":
        predict(load(options.model))
    else:
        discover(load(options.model), rivals=not options.no_rivals)


if __name__ == "__main__":
    main()
