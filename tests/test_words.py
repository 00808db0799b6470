"""Words, the user's own vectors, entities without facts, and updates without training."""

import functools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import random_triples
from ordinary_graphs import COLUMNS, clubs, frame
from test_cli import run
from test_features import confidence_features, edges_of
from test_ordinary_graphs import fit

from pykeen_transa import UnknownLabelError, load
from pykeen_transa.answers.baselines import neighbour_ranks
from pykeen_transa.core.inverses import both_directions
from pykeen_transa.features import collecting, texts
from pykeen_transa.features.texts import Texts, texts_of
from pykeen_transa.features.tokens import split_words, stems
from pykeen_transa.features.vectors import OwnVectors
from pykeen_transa.features.words import Words
from pykeen_transa.graph.index import GraphIndex
from pykeen_transa.graph.labels import Labels
from pykeen_transa.reranker.newcomers import Newcomers
from pykeen_transa.search.known import AnswerIndex
from pykeen_transa.training import updating

ORGANS = ["heart", "liver", "kidney", "lung", "skin", "bone", "brain", "blood", "spleen", "muscle", "nerve", "joint"]
#: Each disease has two of its organ's five signs, and only its name tells the organ. The last 60 have no facts.
ORGAN_OF = {f"D{number}": number % len(ORGANS) for number in range(560)}
_random = np.random.default_rng(0)
ALL_FACTS = frame(
    [(d, "shows", f"S{5 * organ + sign}") for d, organ in ORGAN_OF.items() for sign in _random.permutation(5)[:2]]
)
FACTS, LATER = ALL_FACTS[:1000], ALL_FACTS[1000:]
NAMES = {
    d: f"{''.join(_random.choice(list('bcdfgklmnprt'), 5))} {ORGANS[organ]} disease" for d, organ in ORGAN_OF.items()
}


@functools.cache
def named():
    return fit(FACTS, names=NAMES, epochs=8, embedding_dim=16)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Renal cysts, type 2B", ["renal", "cyst", "type", "b"]),
        ("hasPart_of", ["has", "part", "of"]),
        ("STRASSE Stra\u00dfe", ["strass", "strass"]),
        ("\u5fc3\u81df\u75c5", ["\u5fc3", "\u81df", "\u75c5", "\u5fc3\u81df", "\u81df\u75c5"]),
        ("\u0939\u093f\u0902\u0926\u0940 00123", ["\u0939\u093f\u0902\u0926\u0940"]),
    ],
)
def test_stems_in_any_script(text, expected):
    _, words, distinct = split_words([text])
    assert [stem for word in words for stem in stems(distinct[word])] == expected


def test_a_label_is_words_unless_it_is_a_code():
    words = {"http://example.org/people#Ada_King": ["Ada", "King"], "red wine": ["red", "wine"], "ex:Ada": ["Ada"]}
    codes = ["/m/0abc_d", "00123", "Q42", "HP:0001250", "Gene::2625", "e7"]
    labels = Labels(pd.Index([*words, *codes], dtype=object), pd.Index([], dtype=object))
    found = [name.replace("_", " ").split() for name in texts_of(labels, list(labels.entities))[0]]
    assert found == [*words.values(), *[[]] * len(codes)]


def plain_votes(edges, side, entity, row, other, nearest):
    weights = {voter: similarity for voter, similarity in nearest.items() if any(r == row for r, _ in edges[voter])}
    total = 0.02 + sum(similarity**3 for similarity in weights.values())
    return confidence_features(
        side, [(s, s**2 / total) for voter, s in weights.items() if (row, other) in edges[voter]]
    )


def described(family, graph, count):
    """Return the features of each (source, row, target), as found from the source and as found from the target."""
    anchors, rows = torch.cartesian_prod(torch.arange(count), torch.arange(2)).T
    (batch,) = collecting.collect(graph, [family], anchors, rows)
    tallies = batch.tallies_of(batch.places.repeat_interleave(count), torch.arange(count).repeat(len(rows)))
    found = family.describe(tallies.T, (rows[batch.numbers] == 0).repeat_interleave(count)).T
    found = found.reshape(len(rows), count, -1)[batch.numbers.argsort()].view(count, 2, count, -1)
    names = [feature.name for feature in family.features]
    return [
        pd.DataFrame(x.flatten(0, 1), columns=names, dtype=float) for x in (found[:, 0], found[:, 1].transpose(0, 1))
    ]


def test_word_features_equal_their_definitions(monkeypatch):
    monkeypatch.setattr(texts, "_NEAREST", 4)
    monkeypatch.setattr(texts, "MOST_BEARERS", 11)
    count, random = 14, np.random.default_rng(1)
    vocabulary = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "owl"]
    names = [[*random.permutation(vocabulary)[:2], "the"] for _ in range(count)]
    descriptions = [list(random.choice(vocabulary, 3)) for _ in range(count)]
    ids = pd.Index([str(i) for i in range(count)], dtype=object)
    said = [dict(zip(ids, map(" ".join, each), strict=True)) for each in (names, descriptions)]
    triples = random_triples(30, count - 1, 1)
    graph, edges = GraphIndex.of(triples, count, 1), edges_of(triples)
    labels = Labels(ids, pd.Index(["r"], dtype=object), names=said[0], descriptions=said[1])
    family = Words(Texts.of(labels, graph.degrees() > 0))

    def tf_idf(counters):
        counts = pd.DataFrame(counters).fillna(0)
        idf = np.log(count / (counts > 0).sum()).where((counts > 0).sum() <= 11, 0)
        weights = np.log1p(counts) * idf
        return weights.div(np.linalg.norm(weights, axis=1), axis=0), idf

    weighted = [Counter(name) for name in names]
    for counter, description in zip(weighted, descriptions, strict=True):
        for place, word in enumerate(description):
            counter[word] += 6 / (6 + place)
    text, idf = tf_idf(weighted)
    letters, _ = tf_idf([Counter(gram for word in name for gram in (f" {word}", f"{word} ")) for name in names])
    shares = pd.DataFrame([{word: idf[word] for word in name} for name in names], columns=text.columns).fillna(0)
    shares = shares.div(shares.sum(axis=1), axis=0)
    cosines, held, weight = [text @ text.T, letters @ letters.T], shares @ (text > 0).T, shares @ text.T
    similar = ((cosines[0] + cosines[1]) / 2).loc[:, graph.degrees() > 0]

    expected = []
    for source, target in np.ndindex(count, count):
        measures = {"text_cosine": cosines[0].loc[source, target], "letters_cosine": cosines[1].loc[source, target]}
        is_match = max(measures.values()) >= 0.12 or max(held.loc[source, target], held.loc[target, source]) >= 0.45
        features = {}
        for side, entity, row, other in (("source", source, 0, target), ("target", target, 1, source)):
            measures |= {
                f"{side}_name_share": held.loc[entity, other],
                f"{side}_name_weight": weight.loc[entity, other],
            }
            nearest = similar.loc[entity].drop(entity, errors="ignore").nlargest(4)
            features |= plain_votes(edges, f"{side}_similar", entity, row, other, nearest[nearest > 0.03])
            confidences = []
            for word in shares.columns[shares.loc[entity] > 0]:
                voters = [x for x in range(count) if x != entity and word in names[x] and row in dict(edges[x])]
                confidences.append(sum((row, other) in edges[voter] for voter in voters) / (len(voters) + 5))
            features |= confidence_features(f"{side}_namesakes", [(x, x) for x in confidences if x >= 0.04])
        for name, value in measures.items():
            value *= is_match and source != target
            features |= {name: 3 * value, f"{name}_squared": 3 * value**2}
        expected.append(features)
    for found in described(family, graph, count):
        pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=float), check_like=True, atol=1e-4)
        assert (found.std() > 0).all()


def test_vector_features_equal_their_definitions(monkeypatch):
    monkeypatch.setattr(texts, "_NEAREST", 3)
    count, triples = 12, random_triples(40, 12, 1)
    ids, vectors = (
        pd.Index([str(i) for i in range(count)], dtype=object),
        np.random.default_rng(0).normal(size=(count, 3)),
    )
    labels = Labels(ids, pd.Index(["r"], dtype=object)).with_vectors(pd.DataFrame(vectors, ids))
    graph, edges = GraphIndex.of(triples, count, 1), edges_of(triples)
    units = torch.nn.functional.normalize(torch.tensor(vectors - vectors.mean(axis=0))).numpy()
    nearest = [row.drop(i).nlargest(3).loc[lambda x: x > 0] for i, row in pd.DataFrame(units @ units.T).iterrows()]
    expected = [
        {"cosine": 3 * max(nearest[source].get(target, 0), nearest[target].get(source, 0))}
        | plain_votes(edges, "source_nearest", source, 0, target, nearest[source])
        | plain_votes(edges, "target_nearest", target, 1, source, nearest[target])
        for source, target in np.ndindex(count, count)
    ]
    for found in described(OwnVectors.count(graph, None, Texts.of(labels, graph.degrees() > 0)), graph, count):
        pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=float), check_like=True, atol=1e-4)


def tail_mrr(trained, rows):
    return (1 / trained.rank(rows).ranks.query("side == 'tail'")["filtered"]).mean()


def test_an_entity_without_facts_is_answered_for_by_its_name():
    trained = named()
    assert tail_mrr(trained, LATER) > 0.45
    assert trained.evaluate(LATER, by="entities")["entities"].unique().tolist() == ["new"]
    assert (trained.similar("D550", k=10)["entity"].map(ORGAN_OF) == ORGAN_OF["D550"]).sum() >= 5
    assert "D550" in trained.predict(relation="shows", tail=f"S{5 * ORGAN_OF['D550']}", k=80)["head"].tolist()
    (promise,) = trained.check_promises(LATER).itertuples()
    assert 1 / 1.5 < promise.promised / promise.found < 1.5


@pytest.mark.parametrize("seed", [0, 1])
def test_entities_without_facts_do_not_crowd_out_each_others_answers(seed):
    rows, random = clubs(seed), np.random.default_rng(seed)
    names = {f"e{number}": " ".join(random.choice(ORGANS, 2)) for number in range(300)}
    new = list(names)[::5]
    trained = fit(rows[~rows["head"].isin(new) & ~rows["tail"].isin(new)], names=names)
    assert trained.discover(k=100)[["head", "tail"]].isin(new).all(axis=1).sum() < 10
    answers = trained.predict_many([[entity, "knows", "?"] for entity in new])
    assert answers["probability"].sum() < 3 * len(new)
    np.testing.assert_allclose(trained.classify(answers[COLUMNS])["score"], answers["score"], atol=1e-4)
    limited, named_one = trained.discover(heads=new[:1], k=1), trained.discover(head=new[0], k=1)
    assert limited.equals(named_one)


def test_entities_without_facts_do_not_take_the_place_of_a_relations_few_answers():
    # With such a name, any of them could be one more sign, which hundreds of diseases might show.
    names = NAMES | {f"S{sign}": f"{ORGANS[sign % 7]} disease" for sign in range(60)}
    names |= {f"X{number}": f"{ORGANS[number % 7]} disease" for number in range(200)}
    trained = fit(FACTS, names=names)
    answers = trained.predict_many([[f"D{number}", "shows", "?"] for number in range(500)], k=300)
    promised = answers.groupby(answers["tail"].str[0])["probability"].sum()
    assert promised["X"] < promised["S"]


def test_a_word_that_becomes_too_common_leaves_an_index_of_all_entities(monkeypatch, tmp_path):
    monkeypatch.setattr(texts, "MOST_BEARERS", 505)
    rows = ALL_FACTS.assign(head="user_" + ALL_FACTS["head"].str[1:])
    fit(rows[:1000]).update(rows[1000:1040], progress=False).save(tmp_path)
    assert len(load(tmp_path).predict("user_510", "shows")) == 10


def test_learning_about_entities_without_facts_changes_no_other_score(monkeypatch):
    others = FACTS.assign(tail=FACTS["tail"].to_numpy()[::-1])
    expected = named().classify(others)["score"]
    monkeypatch.setattr(Newcomers, "hide", lambda *_: None)
    unprepared = fit(FACTS, names=NAMES, epochs=8, embedding_dim=16)
    np.testing.assert_allclose(unprepared.classify(others)["score"], expected, atol=1e-4)
    assert not np.allclose(unprepared.classify(LATER)["score"], named().classify(LATER)["score"], atol=0.1)


def test_without_words_it_is_unknown_and_the_same_model_is_trained():
    alone = fit(FACTS, names=NAMES, words=False, epochs=8, embedding_dim=16)
    with pytest.raises(UnknownLabelError):
        alone.predict("D550", "shows")
    assert alone.entity_embeddings().equals(named().entity_embeddings()[: len(alone.labels.entities)])


def weighs_texts(trained):
    weights, from_texts = trained.reranker.weights, trained.reranker.extractor.from_texts
    return weights.linear[:, from_texts].any() or weights.hidden[from_texts].any()


def test_random_names_on_a_random_graph_are_at_chance():
    rows = frame([(f"D{head}", "r", f"D{tail}") for head, _, tail in random_triples(4000, 300, 1).tolist()])
    trained = fit(rows, names={label: NAMES[label] for label in rows["head"]})
    assert trained.reranker.extractor.texts is not None
    assert trained.report["test"]["mean_rank"] == pytest.approx(144, abs=15)
    assert not weighs_texts(trained)


def test_names_are_weighed_if_they_tell_the_answer_at_the_fit_or_after_an_update(caplog):
    rows = [(disease, "affects", f"O{organ}") for disease, organ in ORGAN_OF.items()]
    rows += [(disease, "is", "disease") for disease in ORGAN_OF]
    assert weighs_texts(fit(frame(rows), names=NAMES))

    shuffled = dict(zip(NAMES, np.random.default_rng(0).permutation([*NAMES.values()]).tolist(), strict=True))
    with caplog.at_level("INFO", "pykeen_transa"):
        trained = fit(frame(rows), names=shuffled)
    assert "did not improve held-out predictions" in caplog.text
    assert not weighs_texts(trained)
    assert trained.update(names={"D1": NAMES["D1"]}, train=False).reranker.weights is trained.reranker.weights
    assert weighs_texts(trained.update(names=NAMES, train=False))


def test_a_word_that_most_entities_share_is_ignored():
    ids = pd.Index([str(i) for i in range(20_000)], dtype=object)
    names = {label: "gene" if number > 1 else "gene rare" for number, label in enumerate(ids)}
    found = Texts.of(Labels(ids, ids[:0], names=names), np.ones(len(ids), bool))
    assert found.nearest.ids.tolist() == [1, 0]


def test_reasons_from_words_are_true_of_the_graph():
    trained = named()
    (reason,) = trained.evidence("D550", "shows", "S50").query("kind == 'words'").itertuples()
    others = FACTS[FACTS["head"].map(ORGAN_OF) == 10]
    assert f'{NAMES["D550"]} has "nerve" in its name' in reason.reason
    assert (reason.cases, reason.holds) == (others["head"].nunique(), (others["tail"] == "S50").sum())

    rows = [(f"{colour} {thing}", "is", thing) for thing in ORGANS for colour in ("red", "dark", "pale", "old")]
    reasons = (
        fit([*rows[1:], ("red heart", "near", "skin")], validation=[("red liver", "near", "skin")])
        .evidence(*rows[0])["reason"]
        .tolist()
    )
    assert 'red heart and heart share the word "heart". Of the 19 other pairs that share it, 3 have is.' in reasons


def test_your_own_vectors_serve_without_any_word(tmp_path):
    vectors = pd.DataFrame(np.eye(300)[list(ORGAN_OF.values())] + _random.normal(0, 0.01, (560, 300)), list(ORGAN_OF))
    vectors[:-1].to_csv(tmp_path / "vectors.csv")
    fit(FACTS, tmp_path / "model", vectors=tmp_path / "vectors.csv")
    trained = load(tmp_path / "model").update(vectors={"D559": vectors.iloc[-1].tolist()}, train=False)
    assert tail_mrr(trained, LATER) > 0.45
    assert tail_mrr(trained, LATER[-2:]) > 0.2
    with pytest.raises(ValueError, match="have 2 numbers, but the model's 300"):
        trained.update(vectors={"D600": [1.0, 2.0]})
    with pytest.raises(ValueError, match="need `words`"):
        fit(FACTS, vectors=vectors, words=False)


def test_news_count_at_once_without_training(monkeypatch, tmp_path):
    trained = named()
    monkeypatch.setattr(updating, "train_to_the_end", None)
    monkeypatch.setattr(updating, "calibrate_and_measure", None)
    patient = trained.update([("patient", "shows", "S5"), ("patient", "shows", "S6")], train=False)
    assert set(patient.predict("patient", "shows", k=3)["tail"]) == {"S7", "S8", "S9"}
    assert patient.entity_embeddings()[:500].equals(trained.entity_embeddings()[:500])
    assert "test" not in patient.report

    by_name = patient.update(names={"D900": "acute lung disease"}, train=False)
    assert set(by_name.predict("D900", "shows", k=5)["tail"]) == {f"S{sign}" for sign in range(15, 20)}
    by_name.save(tmp_path)
    assert load(tmp_path).predict("D900", "shows").equals(by_name.predict("D900", "shows"))


def test_an_update_that_brings_the_first_names_gains_words():
    trained = fit(FACTS).update(names=NAMES, progress=False)
    assert tail_mrr(trained, LATER) > 0.45


def test_an_entity_that_gains_its_first_facts_is_trained():
    trained = named().update(LATER[:20], progress=False)
    assert trained.classify(LATER[:20])["verdict"].mean() > 0.8
    assert tail_mrr(trained, LATER[20:]) > 0.45


def test_the_ranks_by_shared_neighbours():
    # Entity 0 shares both its answers with 1 and 2, and one with 3. Those three have 7, and only 3 has 8.
    pairs = [(0, 5), (0, 6), (1, 5), (1, 6), (1, 7), (2, 5), (2, 6), (2, 7), (3, 5), (3, 7), (3, 8), (4, 9)]
    known = torch.tensor([(head, 0, tail) for head, tail in pairs])
    graph = GraphIndex.of(known, 10, 1)
    for answer, rank in ((7, 1), (8, 2), (9, 2 + 30)):
        later = torch.tensor([[0, 0, answer]])
        index = AnswerIndex(torch.cat([known, later]), graph.entity_count, graph.row_count // 2)
        assert neighbour_ranks(graph, both_directions(later)[:1], index, np.array([30.0])) == rank


def test_evaluate_on_a_later_release(tmp_path):
    named().save(tmp_path / "model")
    later = pd.concat([LATER, frame([("D0", "shows", f"S{sign}") for sign in range(5)])])
    printed = run("evaluate", tmp_path / "model", "-", text=later.to_csv(index=False)).stdout
    for expected in ("known entities", "new entities", "MRR by neighbours", "best answers about new entities"):
        assert expected in printed
