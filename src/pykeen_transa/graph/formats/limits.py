"""How large a file may be, once unpacked."""

from collections.abc import Iterable, Iterator

import numpy as np

#: Far above a graph that fits in memory: 100 million triples take about 5 GB.
MAX_BYTES = 16 * 10**9
MAX_LINES = 500 * 10**6
MAX_COLUMNS = 200
MAX_LABEL = 131_072
#: Room for a line with the most columns and the longest labels.
MAX_LINE_BYTES = 32 * 10**6


def check_size(size: int, lines: int = 0) -> None:
    """Refuse too many bytes or lines."""
    if size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 10**9} GB, counted unpacked")
    if lines > MAX_LINES:
        raise ValueError(f"it has more than the limit of {MAX_LINES:,} lines")


def within_limits(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass on the blocks of a text, and stop as soon as it has too many bytes or lines, or too long a line."""
    size = feeds = returns = open_line = 0
    for block in blocks:
        size += len(block)
        feeds += _count(block, b"\n")
        returns += _count(block, b"\r")
        lines = max(feeds, returns)
        check_size(size, lines)
        # Blocks are far shorter than the limit, so only a line that spans blocks can pass it.
        last_break = max(block.rfind(b"\n"), block.rfind(b"\r")) if returns else block.rfind(b"\n")
        open_line = open_line + len(block) if last_break < 0 else len(block) - last_break - 1
        if open_line > MAX_LINE_BYTES:
            raise ValueError(f"line {lines + 1} is longer than the limit of {MAX_LINE_BYTES // 10**6} MB")
        yield block


def _count(block: bytes, byte: bytes) -> int:
    # Several times quicker than bytes.count.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte))) if byte in block else 0
