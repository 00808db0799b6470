"""Small graphs of shapes that people really have, and how a list of discoveries is judged."""

import numpy as np
import pandas as pd

COLUMNS = ["head", "relation", "tail"]


def frame(rows):
    return pd.DataFrame(rows, columns=COLUMNS).drop_duplicates(ignore_index=True)


def clubs(seed=0, count=20, relation="knows"):
    """In each club of 15, two in five pairs are linked, from the lower number to the higher."""
    random, (lows, highs) = np.random.default_rng(seed), np.triu_indices(15, 1)
    pairs = [(15 * club + a, 15 * club + b) for club in range(count) for a, b in zip(lows, highs, strict=True)]
    return frame([(f"e{a}", relation, f"e{b}") for a, b in pairs if random.random() < 0.4])


def mirrored(seed=0, backward="knows"):
    """Each fact with its twin."""
    forward = clubs(seed)
    return pd.concat(
        [forward, forward.assign(head=forward["tail"], relation=backward, tail=forward["head"])], ignore_index=True
    )


def staff(seed=0, count=600):
    """Everyone has one team, which decides the site, and one grade."""
    random = np.random.default_rng(seed)
    teams, grades = random.integers(20, size=count), random.integers(4, size=count)
    facts = {"team": teams, "site": teams % 5, "grade": grades}
    return frame(
        [(f"p{i}", kind, f"{kind}{value}") for kind, values in facts.items() for i, value in enumerate(values)]
    )


def tree(seed=0, count=1200):
    random = np.random.default_rng(seed)
    return frame([(f"n{node}", "under", f"n{random.integers(node // 4 + 1)}") for node in range(1, count)])


def parted(rows, share, seed=0):
    """Return the rows that are kept, and a random share that is hidden."""
    hidden = rows.sample(frac=share, random_state=seed)
    return rows.drop(hidden.index), hidden


def assert_keeps_its_promise(trained, hidden, k):
    """The top k's probabilities add up to what is found, within a factor of 1.5 or three standard deviations."""
    top = trained.discover(k=k, progress=False)
    promised, found = top["probability"].sum(), len(top.merge(hidden, on=COLUMNS))
    assert 1 / 1.5 < promised / max(found, 1) < 1.5 or abs(promised - found) < 3 * max(promised, 1) ** 0.5
