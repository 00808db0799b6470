"""RDF, from its own syntaxes or as terms in a table. A label is a full IRI, and a literal is no entity."""

import hashlib
import re
from collections import Counter, defaultdict
from itertools import islice
from typing import Any

import pandas as pd

from .roles import ATTRIBUTES, NAME, plain
from .table import TEXT, Table, matches

_NODE = r"(<[^<>\s]*>|_:\S+)"
#: The syntaxes, by their first lines. TriG includes Turtle and N-Triples.
_SYNTAXES = {
    "rdf": r"(?s)(<[?!].*?)?<(\w+:)?RDF\s",
    "jsonld": r'(?s)[\[\s]*\{.{0,2000}?"@(context|graph|id)"\s*:',
    "nq": rf'{_NODE}\s*<\S*>\s*({_NODE}|".*"\S*)\s*{_NODE}?\s*\. *(#.*)?\n(\s*(<|_:).*[^;,\n]\n)*\Z',
    "trig": rf'@(prefix|base|version)\s|(?i:prefix\s+\S*:\s*<|base +<|version +")|{_NODE} +(a|<\S*>|{{)\s.*[;,.]\s*\n',
}
#: How SPARQL and KGTK write text, dates, places, truth values and statements.
_LITERAL, _NUMBER = r"""^["'^@]|^(?i:true|false)$|^<<""", r"^[-+]?\.?[0-9][-+0-9.eE]*$"
_TEXT = re.compile(r"""(?s)(["'])(?P<quoted>.*)\1(@(?P<language>[\w-]+)|\^\^\S*string>?)?|[^"'^@<\d+-].*""")
#: The parser draws such a name at random for a node that is written as [ ].
_ANONYMOUS = r"^_:[0-9a-f]{24,32}$"


def find_syntax(path: str, top: str) -> str | None:
    """Return the usual extension of the RDF syntax that a text's first lines have, if they have one."""
    found = next((syntax for syntax, pattern in _SYNTAXES.items() if re.match(pattern, top)), None)
    named = re.search(r"\.(ttl|nt|nq|trig|n3)(\.\w+)?$", path.lower())
    if named and found in (None, "trig") and (found or top.startswith(("<", "_:", "[", "{"))):
        return named[1] if named[1] in ("nq", "n3") else "trig"
    return found


def read_rdf(oxigraph: Any, text: bytes, syntax: str) -> Table:
    """Return the statements of all graphs, with their terms as N-Triples writes them."""
    form = oxigraph.RdfFormat.from_extension(syntax)
    # Lenient about IRIs only: real dumps have relative and ill-formed ones, and to us they are just labels.
    parser = oxigraph.parse(text, form, lenient=True)
    rows = ([str(s), str(p), f"<<{o}>>" if isinstance(o, oxigraph.Triple) else str(o)] for s, p, o, _ in parser)
    try:
        parts = [pd.DataFrame(batch, dtype=TEXT) for batch in iter(lambda: list(islice(rows, 10_000)), [])]
    except SyntaxError as error:
        raise ValueError(f"it is not valid {form.name}: {error.msg}") from None
    cells = pd.concat(parts or [pd.DataFrame()], ignore_index=True)
    return Table(cells.set_axis(cells.index + 1), "statement {}", is_graph=True, prefixes=parser.prefixes)


def take_literals(table: Table, head: int, relation: int, tail: int) -> pd.DataFrame:
    """If the cells are RDF terms, unwrap the IRIs, and take out the statements about literals. Return their texts."""
    is_kgtk = [table.name(position) for position in (head, relation, tail)] == ["node1", "label", "node2"]
    if table.is_graph or is_kgtk or (table.share(head, r"^<.*>$|^_:") > 0.5 and table.share(relation, r"^<.*>$")):
        is_literal = matches(table[tail], _LITERAL if table.share(head, _NUMBER) else f"{_LITERAL}|{_NUMBER}")
    elif table.share(head, "^https?://|^_:") == table.share(relation, "^https?://") == 1 and table.share(tail, "://"):
        is_literal = ~matches(table[tail], r"^[\w+.-]+:\S+$|^\??$")  # SPARQL's CSV results mark no terms.
    else:
        return _texts([])
    for position in (head, relation, tail):
        table.cells[position] = table[position].str.replace(r"^<([^<]*)>$", r"\1", regex=True)
    literals = table.cells.loc[is_literal, [head, relation, tail]].to_numpy().tolist()
    table.drop(is_literal, "statement(s) about literals")
    names = _name_anonymous_nodes(table) if table.is_graph else {}
    for end in (head, tail) if names else ():
        table.cells[end] = table[end].map(names).astype(TEXT).fillna(table[end])
    return _texts([[names.get(subject, subject), *rest] for subject, *rest in literals])


def _texts(literals: list[list[str]]) -> pd.DataFrame:
    """Make a subject's best label its name, and its other texts in that language its description. English is first."""
    patterns, ranks, found = [*NAME, *ATTRIBUTES["description"], ".*"], dict[str, int](), defaultdict(list)
    for subject, predicate, term in literals:
        if predicate not in ranks:
            word = plain(re.split("[/#:]", predicate)[-1])
            ranks[predicate] = [bool(re.fullmatch(pattern, word)) for pattern in patterns].index(True)
        if match := _TEXT.fullmatch(term):
            unescaped = (match["quoted"] or "").encode("latin-1", "backslashreplace").decode("unicode_escape", "ignore")
            language = re.sub("^en.*", "", match["language"] or "")
            found[subject].append((language, ranks[predicate], unescaped if match[1] else term))
    rows = []
    for subject, texts in found.items():
        name = next((text for _, rank, text in sorted(texts) if rank < len(NAME)), "")
        others = [text for language, _, text in sorted(set(texts)) if language == min(texts)[0] and text != name]
        rows.append((subject, name, "; ".join(others), ""))
    return pd.DataFrame(rows, columns=["id", *ATTRIBUTES], dtype=object)


def _name_anonymous_nodes(table: Table) -> dict[str, str]:
    """Name each such node after its statements, so that the name outlasts this reading and edits elsewhere."""
    statements, alike, names = defaultdict(list), Counter[str](), {}
    for row in table.cells[matches(table[0], _ANONYMOUS) | matches(table[2], _ANONYMOUS)].to_numpy().tolist():
        for node in filter(re.compile(_ANONYMOUS).match, row):
            statements[node].append(" ".join(re.sub(_ANONYMOUS, "[]", label) for label in row))
    for node, own in statements.items():
        digest = hashlib.sha256("\n".join(sorted(own)).encode()).hexdigest()[:10]
        alike[digest] += 1
        names[node] = f"_:{digest}-{alike[digest]}"
    return names
