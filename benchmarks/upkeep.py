"""`audit` and `update` on CoDEx-S and Hetionet, beside `classify` and a second `fit`."""

import argparse
import logging
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import pykeen_transa
from pykeen_transa import TrainedTransA
from pykeen_transa.graph.overlap import symmetric_relations
from pykeen_transa.graph.splits import Splits
from pykeen_transa.io.reader import read

COLUMNS = ["head", "relation", "tail"]
#: The share of planted errors, and the shares of new triples about new entities and about old ones.
PLANTED, ABOUT_NEW, ABOUT_OLD = 0.01, 0.01, 0.01
#: The largest relations, whose top 100 are compared.
RELATIONS = 5


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    # On one thread, CPU time is the same as the time that passes, but other work on the machine does not add to it.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    started = clock()
    return work(), clock() - started


def rows_of(*paths: Path) -> pd.DataFrame:
    return pd.concat(read(path).rows.astype(object) for path in paths).drop_duplicates(ignore_index=True)


def is_in(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows[COLUMNS]).isin(pd.MultiIndex.from_frame(others[COLUMNS]))


def read_graph(data: Path, name: str) -> pd.DataFrame:
    files = ["edges.sif.gz"] if name == "hetionet" else ["train.tsv.gz", "valid.tsv.gz", "test.tsv.gz"]
    return rows_of(*(data / name / file for file in files))


def planted_errors(graph: pd.DataFrame, by_frequency: bool, random: np.random.Generator) -> pd.DataFrame:
    """Replace one end of some triples by an entity that the relation has on that side."""
    count = round(PLANTED * len(graph))
    errors, by_relation = graph.sample(3 * count, random_state=random), dict(list(graph.groupby("relation")))
    for index, relation in errors["relation"].items():
        side = random.choice(["head", "tail"])
        column = by_relation[relation][side]
        errors.loc[index, side] = random.choice(column if by_frequency else column.unique())
    return errors[~is_in(errors, graph) & (errors["head"] != errors["tail"])].drop_duplicates().head(count)


def measure_audit(data: Path, name: str, seed: int) -> None:
    """Plant each kind of errors in a graph of its own, and see how well they are told from its facts."""
    graph, random = read_graph(data, name), np.random.default_rng(seed)
    kinds = {"of the right type": planted_errors(graph, False, random)}
    if name == "codex-s":
        kinds["of the right type, by frequency"] = planted_errors(graph, True, random)
        verified = rows_of(data / name / "test_negatives.tsv.gz")
        kinds["CoDEx's verified negatives"] = verified.sample(round(PLANTED * len(graph)), random_state=random)
    print("| Data | Errors | AUC | `classify`'s AUC | Errors among the first 1% (expected) | `fit` | `audit` |")
    for kind, errors in kinds.items():
        trained, fitting = timed(lambda errors=errors: fit(pd.concat([graph, errors]), seed=seed))
        judged, auditing = timed(lambda trained=trained: trained.audit(progress=False))
        true = ~is_in(judged, errors)
        auc, own = (roc_auc_score(true, each["probability"]) for each in (judged, trained.classify(judged[COLUMNS])))
        found = 1 - true[: len(errors)].mean()
        expected = (1 - judged["probability"][: len(errors)]).mean()
        times = f"{fitting:.0f} s | {auditing:.0f} s, {auditing / fitting:.1f}x"
        figures = f"{auc:.3f} | {own:.3f} | {found:.0%} ({expected:.0%})"
        print(f"| {name} | {len(errors)} {kind} | {figures} | {times} |", flush=True)


def measure_update(data: Path, name: str, seed: int) -> None:
    """Hold back some entities and triples from a first fit. Then add them, by `update` and by fitting again."""
    splits, random = Splits.make(read_graph(data, name), seed=seed), np.random.default_rng(seed)
    training, validation, testing = map(splits.labels.decode, (splits.training, splits.validation, splits.testing))
    degrees = pd.concat([training["head"], training["tail"]]).value_counts().sample(frac=1, random_state=random)
    degrees = degrees[degrees <= ABOUT_NEW * len(training) / 10]  # No hub may use up the share.
    newcomers = degrees.index[degrees.cumsum() <= ABOUT_NEW * len(training)]

    def about_newcomers(rows: pd.DataFrame) -> pd.Series:
        return rows["head"].isin(newcomers) | rows["tail"].isin(newcomers)

    is_new = about_newcomers(training) | (random.random(len(training)) < ABOUT_OLD)
    parts = {"validation": validation[~about_newcomers(validation)], "testing": testing, "seed": seed}
    their_facts = pd.concat([validation, testing]).loc[about_newcomers]

    first = fit(training[~is_new], **parts)
    updated, updating = timed(lambda: first.update(training[is_new], progress=False))
    refitted, fitting = timed(lambda: fit(training, **parts))

    relations = training["relation"].value_counts().index[:RELATIONS]
    earlier = [first.discover(relation=relation, progress=False) for relation in relations]
    earlier = [top[~is_in(top, training)] for top in earlier]
    print(f"{name}: {is_new.sum():,} new triples, {len(newcomers)} new entities with {len(their_facts)} test triples")
    print("| Data | Way | Time | Test MRR | New entities' MRR (popularity) | Top 100 kept: mean, least |")
    for way, trained, seconds in (("`update`", updated, updating), ("`fit` again", refitted, fitting)):
        theirs = trained.rank(their_facts).summary()
        now = [trained.discover(relation=relation, progress=False) for relation in relations]
        kept = [is_in(before, after).mean() for before, after in zip(earlier, now, strict=True)]
        figures = (
            f"{seconds:.1f} s | {trained.rank(testing).summary()['mrr']:.3f} | "
            f"{theirs['mrr']:.3f} ({theirs['popularity_mrr']:.3f}) | {np.mean(kept):.0%}, {min(kept):.0%}"
        )
        print(f"| {name} | {way} | {figures} |", flush=True)


def measure_growth(data: Path, name: str, seed: int) -> None:
    """Fit half of the training triples and add the others. Then hold the probabilities against the test triples."""
    splits = Splits.make(read_graph(data, name), seed=seed)
    graph = splits.labels.decode(torch.cat([splits.training, splits.validation])).sample(frac=1, random_state=seed)
    first = fit(graph[: len(graph) // 2], seed=seed)
    found = first.update(graph[len(graph) // 2 :], progress=False).discover(k=1000, progress=False)
    mutual = splits.testing[symmetric_relations(splits.known, len(splits.labels.relations))[splits.testing[:, 1]]]
    true = is_in(found, splits.labels.decode(torch.cat([splits.testing, mutual.flip(1)])))
    print(
        f"{name}, doubled by an update: the top 1,000 promise {found['probability'].sum():.0f}, and {true.sum()} hold"
    )


def fit(triples: pd.DataFrame, **options: object) -> TrainedTransA:
    return pykeen_transa.fit(triples, progress=False, **options)


def main() -> None:
    jobs = {"audit": measure_audit, "update": measure_update, "growth": measure_growth}
    graphs = ["codex-s", "hetionet"]
    parser = argparse.ArgumentParser(description="Measure audit and update.")
    parser.add_argument("data", type=Path, help="The folder above codex-s/ and hetionet/.")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--graphs", nargs="+", choices=graphs, default=graphs)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    fit(read_graph(arguments.data, "codex-s"), epochs=1)  # Loads the kernels, so that no timing includes that.
    for job in arguments.jobs:
        for name in arguments.graphs:
            jobs[job](arguments.data, name, arguments.seed)


if __name__ == "__main__":
    main()
