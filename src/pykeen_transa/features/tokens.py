"""From text in any language to words and their stems."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray
from pandas.util import hash_array

#: Words with the same first letters count as one. That needs no knowledge of the language.
_STEM = 6
_GRAM = 4
#: The words whose stems and runs of letters are remembered, as each update asks for all of them again.
_REMEMBERED = 2**16
#: Scripts that are written without spaces: Thai and Lao, Tibetan, Myanmar, Khmer, kana, and Chinese characters.
_UNSPACED = re.compile("([\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+)")


def split_words(texts: list[str]) -> tuple[ndarray, ndarray, list[str]]:
    """Return each occurrence's text and word, and the distinct words. Digits are no letters, as ids often hold them."""
    spaced = pc.replace_substring_regex(pa.array(texts, pa.large_string()), r"(\p{Ll})(\p{Lu})", r"\1 \2")
    lists = pc.split_pattern_regex(spaced, r"[^\pL\pM]+")
    words = pc.list_flatten(lists).dictionary_encode()
    return pc.list_parent_indices(lists).to_numpy(), words.indices.to_numpy(), words.dictionary.to_pylist()


def words_in_labels(labels: list[str]) -> list[str]:
    """Return what is words in each label: not an address's path, a prefix, a code with digits, or a letter or two."""
    texts = pc.replace_substring_regex(pa.array(labels, pa.large_string()), r"^(\w+://|/)\S*[/#]|^\w+::?\b", "")
    texts = pc.replace_substring_regex(texts, r"[\pL\pN]*\pN[\pL\pN]*", " ")
    return pc.if_else(pc.match_substring_regex(texts, r"\pL{3}|\p{Lo}"), texts, "").to_pylist()


@lru_cache(_REMEMBERED)
def stems(word: str) -> list[str]:
    """Return a word's stem. In a script without spaces, each character and each pair of them is one."""
    found = []
    for place, part in enumerate(_UNSPACED.split(_plain(word))):
        if place % 2:
            found += [*part, *(part[i : i + 2] for i in range(len(part) - 1))]
        elif part:
            found.append((part.removesuffix("s") if len(part) > 3 else part)[:_STEM])
    return found


@lru_cache(_REMEMBERED)
def grams(word: str) -> list[str]:
    """Return a word's runs of four characters, which match its compounds and inflections too."""
    padded = f" {_plain(word)} "
    return [padded[i : i + _GRAM] for i in range(max(1, len(padded) - _GRAM + 1))] if word else []


def _plain(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFKC", word).casefold()


def key_of(stems: list[str]) -> ndarray:
    """Return a number for each stem, by which it can be found without storing its text."""
    return hash_array(np.array(stems, object), categorize=False).view(np.int64)
