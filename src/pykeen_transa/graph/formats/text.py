"""A source as lines of text."""

import codecs
import io
from collections import deque
from collections.abc import Iterator
from itertools import chain

import webencodings

from .limits import within_limits
from .source import Source


class Text:
    """Text whose lines all end in a line feed. A byte order mark overrules the encoding, which is UTF-8 by default."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source, self.encoding = source, encoding or "UTF-8"
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"`encoding` must be one such as 'cp1252', but got {encoding!r}") from None
        if source.is_packed:
            # A small file can unpack to any size. Counting keeps nothing, and is far quicker than parsing.
            deque(within_limits(source.blocks()), maxlen=0)

    def blocks(self) -> Iterator[str]:
        """Yield whole lines, many at a time."""
        unfinished: list[str] = []
        for piece in self._decoded():
            lines, ending, rest = piece.rpartition("\n")
            if ending:
                yield _without_marks("".join([*unfinished, lines, ending]))
                unfinished.clear()
            unfinished.append(rest)
        if any(unfinished):
            yield _without_marks("".join([*unfinished, "\n"]))

    def lines(self) -> Iterator[str]:
        """Yield each line, without its ending."""
        for block in self.blocks():
            yield from block[:-1].split("\n")

    def filled_lines(self) -> Iterator[str]:
        """Yield the lines that are not blank."""
        for block in self.blocks():
            if not block.isspace():
                yield from filter(str.strip, block.split("\n"))

    def _decoded(self) -> Iterator[str]:
        encoding = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        decoder = io.IncrementalNewlineDecoder(webencodings.IncrementalDecoder(encoding, "strict"), translate=True)
        try:
            for block in chain(within_limits(self.source.blocks()), [b""]):
                yield decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            near = bytes(error.object[max(0, error.start - 20) : error.end + 20])
            raise ValueError(
                f"it is not {self.encoding} text (near {near!r}). Save it as UTF-8, such as 'CSV UTF-8', or name its "
                "encoding, which is `encoding='cp1252'` for Windows in Western Europe and the Americas"
            ) from None


def _without_marks(lines: str) -> str:
    """Files that were joined have a byte order mark where each began."""
    return lines.removeprefix("\ufeff").replace("\n\ufeff", "\n")
