"""Spellings that stand for one label: with spaces around it, or with an accent as one character or as two."""

import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: What `str.strip` takes away, and the byte order mark.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff"


def trimmed(label: str) -> str:
    return label.strip(_PADDING)


def canonical(label: str) -> str:
    """Return the spelling that all spellings of this label share."""
    return unicodedata.normalize("NFC", trimmed(label))


def unify(labels: pa.Array, is_known: Callable[[str], bool]) -> tuple[pa.Array, np.ndarray | None]:
    """Trim distinct labels, and merge those that look the same. A spelling that a model knows stays as it is.

    Return the labels that remain, and the new position of each old one, or None if all stay.
    """
    is_padded = pc.not_equal(pc.utf8_trim(labels, _PADDING), labels)
    odd = pc.or_(is_padded, pc.invert(pc.string_is_ascii(labels)))
    before = labels.filter(odd).to_pylist()
    after = [label if is_known(label) else trimmed(label) for label in before]
    # An accent's spelling changes only if the same label also comes in another one.
    spellings: dict[str, set[str]] = {}
    for label in after:
        spellings.setdefault(canonical(label), set()).add(label)
    for index, label in enumerate(after):
        if len(spellings[canonical(label)]) > 1 and not is_known(label):
            after[index] = canonical(label)
    if after == before:
        return labels, None
    merged = pc.dictionary_encode(pc.replace_with_mask(labels, odd, pa.array(after, labels.type)))
    return merged.dictionary, merged.indices.to_numpy()
