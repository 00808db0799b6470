"""RDF as N-Triples, N-Quads or Turtle. A label is a full IRI, and a statement about a literal is no triple."""

import hashlib
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from .extras import import_extra
from .table import Table, TableBuilder
from .text import Text
from .vocabulary import TEXT

_NODE = r"(<[^<>\s]*>|_:\S+)"
_STATEMENT = re.compile(rf'\s*{_NODE}\s*<[^<>\s]*>\s*({_NODE}|".*"\S*)(\s*{_NODE})?\s*\.\s*(#.*)?')
_TURTLE = re.compile(
    rf"\s*(@prefix\s|@base\s|(?i:prefix\s+[\w.-]*:\s*<|base +<\S*>\s*$)|{_NODE} +(a|<\S*>) .*[;,.]\s*$)"
)
#: The parser draws such a name at random for a node that is written as [ ].
_ANONYMOUS = re.compile(r"_:[0-9a-f]{24,32}")


def find_syntax(name: str, sample: Sequence[str]) -> str | None:
    """Return the usual extension of the RDF syntax that a text's first filled lines have, if they have one."""
    lines = [line[:10_000] for line in sample if not line.lstrip().startswith("#")]
    if not lines:
        return None
    suffixes = PurePath(name.lower()).suffixes
    starts_as_rdf = lines[0].lstrip().startswith(("<", "_:", "["))
    if ".ttl" in suffixes and starts_as_rdf:
        return "ttl"
    if {".nt", ".nq"} & set(suffixes) and starts_as_rdf:
        return "nq"
    if _STATEMENT.fullmatch(lines[0]):
        return "nq" if all(line.lstrip().startswith(("<", "_:")) and line[-1] not in ";," for line in lines) else "ttl"
    return "ttl" if _TURTLE.match(lines[0]) else None


def read_rdf(text: Text, syntax: str) -> Table:
    """Read the statements between two nodes, of whatever graph."""
    oxigraph = import_extra("pyoxigraph", "rdf", "RDF")
    rdf_format = oxigraph.RdfFormat.from_extension(syntax)
    left_out = 0

    def rows() -> Iterator[tuple[int, list[str]]]:
        nonlocal left_out
        # Lenient about IRIs only: real dumps have relative and ill-formed ones, and to us they are just labels.
        statements = oxigraph.parse(_Utf8(text), rdf_format, lenient=True)
        for number, (*terms, _graph) in enumerate(statements, 1):
            if isinstance(terms[2], oxigraph.NamedNode | oxigraph.BlankNode):
                yield number, [term.value if isinstance(term, oxigraph.NamedNode) else str(term) for term in terms]
            else:
                left_out += 1

    builder = TableBuilder("statement {}")
    try:
        builder.add_rows(rows())
    except SyntaxError as error:
        raise ValueError(f"it is not valid {rdf_format.name}: {error.msg}") from None
    table = builder.finish()
    table.names, table.is_graph = ["subject", "predicate", "object"], True
    if left_out:
        table.notes.append(f"left out {left_out:,} statement(s) about literals")
    if syntax == "ttl":
        table.labels = _with_stable_names(table)
    return table


def _with_stable_names(table: Table) -> pa.Array:
    """Name each anonymous node after its statements, so that the name outlasts this reading and edits elsewhere."""
    labels = table.labels.to_pylist()
    anonymous = np.array([bool(_ANONYMOUS.fullmatch(label)) for label in labels])
    statements = defaultdict(list)
    for row in table.grid[anonymous[table.grid].any(axis=1)].tolist():
        statement = " ".join("[]" if anonymous[code] else labels[code] for code in row)
        for code in filter(anonymous.__getitem__, row):
            statements[code].append(statement)
    alike = Counter[str]()
    for code, own in statements.items():
        digest = hashlib.sha256("\n".join(sorted(own)).encode()).hexdigest()[:10]
        alike[digest] += 1
        labels[code] = f"_:{digest}-{alike[digest]}"
    return pa.array(labels, TEXT)


class _Utf8(io.RawIOBase):
    """A text as the file that the parser asks for."""

    def __init__(self, text: Text) -> None:
        self._blocks, self._block = text.blocks(), io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        if data := self._block.read(size):
            return data
        self._block = io.BytesIO(next(self._blocks, "").encode())
        return self._block.read(size)
