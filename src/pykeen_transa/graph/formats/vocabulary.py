"""Gives each distinct cell a number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
#: Cells are hashed in groups, by their last byte. One table of a million labels misses the processor's cache on
#: nearly every look-up, and takes twice as long.
_GROUPS = 16
_BATCH_CELLS = 200_000
#: A group's text waits until there are this many bytes of it, since each round hashes its labels so far again.
_ROUND_BYTES = 2**26


class Vocabulary:
    """Numbers cells from 1, and the empty one as 0."""

    def __init__(self) -> None:
        self._groups = [_Group() for _ in range(_GROUPS)]
        self._batch: list[pa.Array] = []
        self._batch_cells = 0
        #: For each batch, the order that sorts its cells into the groups, and how many each group got.
        self._dealt: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, cells: pa.Array) -> None:
        self._batch.append(cells)
        self._batch_cells += len(cells)
        if self._batch_cells >= _BATCH_CELLS:
            self._deal()

    def finish(self) -> tuple[pa.Array, np.ndarray]:
        """Return the distinct cells, and the position among them of each cell that was added."""
        self._deal()
        labels, codes = [pa.array([""], TEXT)], []
        for group in self._groups:
            own_labels, own_codes = group.finish()
            # Empty cells all go to the first group, whose codes do not shift.
            own_codes += sum(map(len, labels)) - 1
            codes.append(own_codes)
            labels.append(own_labels[1:])
        in_order, start = np.empty(sum(map(len, codes)), np.int32), 0
        for order, counts in self._dealt:
            batch = in_order[start : start + len(order)]
            batch[order] = np.concatenate([own[:count] for own, count in zip(codes, counts, strict=True)])
            codes = [own[count:] for own, count in zip(codes, counts, strict=True)]
            start += len(order)
        return pa.concat_arrays(labels), in_order

    def _deal(self) -> None:
        if not self._batch_cells:
            return
        cells = pa.concat_arrays(self._batch)
        self._batch, self._batch_cells = [], 0
        groups = _last_bytes(cells) % _GROUPS
        order = np.argsort(groups, kind="stable").astype(np.int32)
        counts = np.bincount(groups, minlength=_GROUPS)
        self._dealt.append((order, counts))
        for group, own in zip(self._groups, np.split(order, counts.cumsum()[:-1]), strict=True):
            group.add(cells.take(own))


def _last_bytes(cells: pa.Array) -> np.ndarray:
    """Return each cell's last byte, and 0 for an empty cell."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int64)[cells.offset : cells.offset + len(cells) + 1]
    if not data:
        return np.zeros(len(cells), np.uint8)
    return np.frombuffer(data, np.uint8)[bounds[1:] - 1] * (bounds[1:] > bounds[:-1])


class _Group:
    """Numbers cells in the order in which they first appear."""

    def __init__(self) -> None:
        self._labels = pa.array([""], TEXT)
        self._waiting: list[pa.Array] = []
        self._waiting_bytes = 0
        self._codes = [np.zeros(0, np.int32)]

    def add(self, cells: pa.Array) -> None:
        self._waiting.append(cells)
        self._waiting_bytes += cells.get_total_buffer_size()
        if self._waiting_bytes > max(_ROUND_BYTES, self._labels.get_total_buffer_size()):
            self._number()

    def finish(self) -> tuple[pa.Array, np.ndarray]:
        self._number()
        codes, self._codes = np.concatenate(self._codes), []
        return self._labels, codes

    def _number(self) -> None:
        if not self._waiting:
            return
        earlier, *chunks = pc.dictionary_encode(pa.chunked_array([self._labels, *self._waiting])).chunks
        self._labels = earlier.dictionary
        self._codes += [chunk.indices.to_numpy() for chunk in chunks]
        self._waiting, self._waiting_bytes = [], 0
