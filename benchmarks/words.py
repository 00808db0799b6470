"""What words add to `fit`, and how it answers for entities that it has never seen. Each job prints its figures.

`hpo` is a folder with two releases of the Human Phenotype Ontology: `old.tsv`, `added.tsv`, `removed.tsv`, `names.tsv`.
"""

import argparse
import logging
import resource
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from graphs import generate
from sklearn.feature_extraction.text import TfidfVectorizer
from upkeep import is_in, rows_of, timed

import pykeen_transa
from pykeen_transa import TrainedTransA
from pykeen_transa.core.inverses import both_directions
from pykeen_transa.core.tables import Tables
from pykeen_transa.graph.labels import Labels, only_seen
from pykeen_transa.graph.splits import Splits
from pykeen_transa.training.finishing import calibrate_and_measure


def fit(options: argparse.Namespace, name: str, triples: Any, **arguments: Any) -> TrainedTransA:
    """Fit, and print the test MRR and the time. With `--models`, a model that is there is loaded instead."""
    folder = options.models and options.models / name
    if folder and folder.exists():
        return pykeen_transa.load(folder)
    trained, seconds = timed(lambda: pykeen_transa.fit(triples, folder, progress=False, **arguments))
    print(f"{name}: test MRR {trained.report['test']['mrr']:.4f} in {seconds:.0f} s", flush=True)
    return trained


def table_of(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype=str, na_filter=False, quoting=3)


def ranks_among(trained: TrainedTransA, facts: pd.DataFrame, candidates: list[str], k: int = 500) -> pd.Series:
    """Rank the tails as `predict` does, from all known triples. One beyond the first k is a miss."""
    queries = facts.assign(tail="?").drop_duplicates()
    answers = trained.predict_many(queries, k, candidates=candidates).dropna(subset="score")
    is_fact = pd.Series(is_in(answers, facts), answers.index)
    ranks = (~is_fact).groupby(answers["query"]).cumsum()[is_fact] + 1
    return pd.concat([ranks, pd.Series(np.inf, range(len(facts) - len(ranks)))])


def by_closest_name(facts: pd.DataFrame, names: pd.Series, terms: list[str]) -> float:
    """Return the MRR of the parents, with the terms in the order of their names' TF-IDF cosine with the new one's."""
    vectorizer = TfidfVectorizer().fit(names[terms])
    cosines = (vectorizer.transform(names[facts["head"]]) @ vectorizer.transform(names[terms]).T).toarray()
    columns = pd.Index(terms).get_indexer(facts["tail"])
    true = cosines[np.arange(len(facts)), columns]
    for rows in facts.reset_index(drop=True).groupby("head").indices.values():
        cosines[np.ix_(rows, columns[rows])] = -1
    return float(np.mean(1 / (1 + (cosines > true[:, None]).sum(axis=1) + (cosines == true[:, None]).sum(axis=1) / 2)))


def hpo(options: argparse.Namespace) -> None:
    folder = options.data / "hpo"
    old, added = rows_of(folder / "old.tsv"), rows_of(folder / "added.tsv")
    trained = fit(options, "hpo", folder / "old.tsv", names=folder / "names.tsv")
    entities = {*old["head"], *old["tail"]}
    terms = sorted(entity for entity in entities if entity.startswith("HP:"))
    to_known, is_new = added["tail"].isin(entities), ~added["head"].isin(entities)
    phenotypes = to_known & (added["relation"] == "has_phenotype")
    parents = added[to_known & is_new & (added["relation"] == "is_a")]
    tasks = {
        "known diseases": added[phenotypes & ~is_new],
        "new diseases": added[phenotypes & is_new],
        "parents": parents,
    }
    for name, facts in tasks.items():
        print(f"{name}: {len(facts):,} facts, MRR {(1 / ranks_among(trained, facts, terms)).mean():.4f}", flush=True)
    names = table_of(folder / "names.tsv").set_index("id")["name"]
    print(f"parents by the closest name: MRR {by_closest_name(parents, names, terms):.4f}")
    print(
        trained.evaluate(added.sample(3000, random_state=0), by="entities")[
            ["entities", "side", "queries", "mrr", "popularity_mrr", "neighbours_mrr"]
        ]
    )
    print(trained.check_promises(added, progress=False))

    news = [("patient", "has_phenotype", term) for term in terms[2000:2003]]
    first, *later = (timed(lambda: trained.update(news, train=False))[1] for _ in range(6))
    print(f"update(train=False): {first:.2f} s at first, then a median of {np.median(later):.2f} s")
    doubts, seconds = timed(lambda: trained.audit(progress=False))
    removed = is_in(doubts[:1000], rows_of(folder / "removed.tsv")).sum()
    print(
        f"audit: {seconds:.0f} s, {(doubts['support'][:100] <= 2).sum()} of 100 have a support of 2 or less, ", end=""
    )
    print(f"{removed} of 1,000 were removed later")


def with_and_without(options: argparse.Namespace, name: str, triples: Path, names: Path, **parts: Path) -> None:
    """Rank the same test triples with words, without, and with shuffled names. All three have the same TransA."""
    fit(options, f"{name}-words", triples, names=names, **parts)
    tables = Tables.of(fit(options, f"{name}-no-words", triples, names=names, words=False, **parts).model)
    texts = table_of(names)
    said = texts.columns.intersection(["name", "description"])
    texts[said] = texts[said].sample(frac=1, random_state=0).to_numpy()
    splits = Splits.make(triples, names=texts, new_entities=True, **parts)
    shuffled = calibrate_and_measure(tables, splits, {}, words=True)
    print(f"{name}, shuffled names: test MRR {shuffled.report['test']['mrr']:.4f}", flush=True)


def benchmark_set(name: str, options: argparse.Namespace) -> None:
    folder = options.data / name
    parts = {"validation": folder / "valid.tsv.gz", "testing": folder / "test.tsv.gz"}
    with_and_without(options, name, folder / "train.tsv.gz", folder / "names.tsv.gz", **parts)


def hetionet(options: argparse.Namespace) -> None:
    with_and_without(
        options, "hetionet", options.data / "hetionet/edges.sif.gz", options.data / "hetionet/nodes.tsv.gz"
    )


def inductive(options: argparse.Namespace) -> None:
    """Fit on one graph, add another with other entities, and rank its test triples among those. No words are used."""
    for folder in [*sorted(options.data.glob("grail/*")), *sorted(options.data.glob("ilpc-*"))]:
        training, inference, test = (rows_of(folder / f"{part}.tsv.gz") for part in ("train", "inference", "test"))
        # GraIL's two graphs share a few labels, and ILPC's validation triples are filtered too.
        training = training.assign(head="old " + training["head"], tail="old " + training["tail"])
        filtered = pd.concat([inference, test, *([rows_of(folder / "valid.tsv.gz")] if "ilpc" in folder.name else [])])
        trained = pykeen_transa.fit(training, words=False, progress=False).update(inference, progress=False)
        labels, entities = trained.labels, sorted({*filtered["head"], *filtered["tail"]})
        known, ids = only_seen(labels.encode(filtered)), only_seen(labels.encode(test))
        candidates = torch.from_numpy(labels.entities.get_indexer(entities))
        engine, queries, total = trained.scorer.engine(known), both_directions(ids), 0.0
        for numbers, offsets in trained.scorer.batches(engine, queries):
            ranks = engine.ranks(queries[numbers], candidates[candidates >= 0], offsets)
            total += float(ranks.filtered.realistic.reciprocal().sum())
        print(f"{folder.name}: MRR {total / (2 * len(test)):.3f}", flush=True)


def million(options: argparse.Namespace) -> None:
    """Index a million names, of which half share a word, and weigh the evidence beside an untrained model."""
    count, random = 1_000_000, np.random.default_rng(0)
    vocabulary = np.array(
        ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (100_000, 8))], object
    )
    words = vocabulary[(len(vocabulary) * random.random((count, 3)) ** 3).astype(int)]
    names = words[:, 0] + " " + words[:, 1] + " " + np.where(np.arange(count) % 2, "protein", words[:, 2])
    entities, triples = pd.Index(np.arange(count).astype(str), dtype=object), generate(count, 10, 2 * count)
    labels = Labels(entities, pd.Index(list("abcdefghij"), dtype=object), names=dict(zip(entities, names, strict=True)))
    splits = Splits(labels, triples[1000:], triples[:1000], triples[:0])
    model = pykeen_transa.TransA(
        triples_factory=labels.factory(splits.training), embedding_dim=64, metric_form="diagonal", random_seed=0
    )
    _, seconds = timed(lambda: calibrate_and_measure(model, splits, {}, words=True, metrics=False))
    print(f"million: {seconds:.0f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")


def main() -> None:
    jobs = {name: partial(benchmark_set, name) for name in ("wn18rr", "fb15k237")}
    jobs |= {job.__name__: partial(job) for job in (hpo, hetionet, inductive, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--data", type=Path, required=True, help="a folder with a folder for each graph")
    parser.add_argument("--models", type=Path, help="keep the models here, and use those that are there")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for job in options.jobs:
        jobs[job](options)


if __name__ == "__main__":
    main()
