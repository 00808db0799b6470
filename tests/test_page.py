"""The API behind `serve`, its guards, and its sheet of verdicts."""

import functools
import socket
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from ordinary_graphs import COLUMNS, clubs
from test_cli import MODEL, run
from test_evidence import weighed
from test_ordinary_graphs import fit
from test_review import facts, offered, rows

from pykeen_transa.graph.splits import Splits
from pykeen_transa.io.reader import read
from pykeen_transa.page.review import Review
from pykeen_transa.page.server import listen, make_app
from pykeen_transa.page.sheet import VerdictSheet

NAMES = {"e1": "Marfanoid habitus", "e2": "Marfan syndrome", "e3": "Sjögren <b>syndrome</b>", "=e4": "=1+1"}
VERDICT = {"head": "=e4", "relation": "knows", "tail": "e99", "verdict": "reject"}


@functools.cache
def model():
    return fit(clubs(count=8).replace("e4", "=e4"), names=NAMES)


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "verdicts.csv"


def client_of(sheet):
    return make_app(Review(model(), "model", VerdictSheet(sheet))).test_client()


def get(sheet, path, **query):
    response = client_of(sheet).get(f"/api/{path}", query_string=query)
    assert response.status_code == 200, response.text
    return response.json


def triples(found):
    return [tuple(row[column]["id"] for column in COLUMNS) for row in found]


def judge(sheet, triple, verdict):
    return client_of(sheet).post("/api/verdicts", json=dict(zip(COLUMNS, triple, strict=True), verdict=verdict))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("marfan", ["e2", "e1"]), ("SYNDR sjog", ["e3"]), ("e11", ["e11", "e110"]), ("(", []), (" ", [])],
)
def test_search(sheet, text, expected):
    assert [match["id"] for match in get(sheet, "search", text=text)][:2] == expected


def test_an_entity_with_its_facts_links_and_reasons(sheet):
    entity, shown = get(sheet, "entity", id="e3"), set()
    for group in entity["facts"]:
        shown |= {("e3", "knows", other["id"])[:: 1 if group["is_head"] else -1] for other in group["others"]}
    assert shown == {fact for fact in facts(model()) if "e3" in fact}
    assert [other["id"] for other in entity["neighbours"]] == model().similar("e3")["entity"].tolist()

    links = get(sheet, "links", id="e3")
    both = pd.concat([model().predict("e3", "knows"), model().predict(None, "knows", "e3")])
    assert triples(links) == rows(both.nlargest(10, "probability"))
    reasons = get(sheet, "reasons", **dict(zip(COLUMNS, triples(links)[0], strict=True)))
    assert [reason["sentence"] for reason in reasons] == model().evidence(*triples(links)[0])["reason"].tolist()
    assert {(reason["stops"][0], reason["stops"][-1]) for reason in reasons} == {
        (links[0]["head"]["name"], links[0]["tail"]["name"])
    }
    assert reasons[0]["sentence"] == links[0]["reason"]
    assert "Marfan syndrome" in client_of(sheet).get("/api/entity?id=Marfan").json["error"]


def test_links_keep_to_the_types_and_list_an_edge_once(sheet):
    edges = [(f"p{i}", "knows", f"p{(i + step) % 6}") for i in range(6) for step in (1, 2)]
    edges += [("p0", "reads", "book"), ("p1", "reads", "book"), ("p1", "reads", "_:b")]
    types = pd.DataFrame({"id": [*(f"p{i}" for i in range(6)), "book", "_:b"], "type": 6 * ["person"] + 2 * ["text"]})
    trained = weighed(Splits.make(edges, symmetric="knows", names=types, hold_out=False))
    review = Review(trained, "model", VerdictSheet(sheet))
    assert sorted(triples(review.links("p2"))) == [("p2", "knows", "p5"), ("p2", "reads", "book")]
    assert sorted(triples(review.links("book"))) == [(f"p{i}", "reads", "book") for i in range(2, 6)]
    assert review.links("_:b") == []


def test_verdicts_outlast_the_server_and_update_takes_them(sheet):
    accepted, rejected, undone = triples(get(sheet, "discoveries"))[:3]
    doubt, formula = triples(get(sheet, "doubts"))[0], tuple(VERDICT.values())[:3]
    assert all(row["reason"] for row in get(sheet, "doubts"))
    given = [(accepted, "reject"), (rejected, "reject"), (undone, "accept"), (doubt, "reject"), (formula, "reject")]
    for triple, verdict in [*given, (accepted, "accept"), (undone, "")]:
        assert judge(sheet, triple, verdict).status_code == 200
    assert [row["verdict"] for row in get(sheet, "discoveries")[:3]] == ["accept", "reject", ""]
    assert triples(get(sheet, "verdicts")) == [formula, doubt, rejected, accepted]
    assert "\n'=e4,knows,e99,'=1+1," in sheet.read_text()

    updated = model().update(sheet, train=False)
    assert facts(updated) == facts(model()) - {doubt} | {accepted}
    assert offered(updated, [rejected, undone, doubt, formula]) == {undone}


def test_an_edge_has_one_verdict_from_both_ends(sheet):
    edges = [(f"p{i}", "knows", f"p{(i + step) % 6}") for i in range(6) for step in (1, 2)]
    review = Review(weighed(Splits.make(edges, symmetric=True, hold_out=False)), "model", VerdictSheet(sheet))
    sheet.write_text("head,relation,tail,verdict\np5,knows,p2,accept\n")
    assert [row["verdict"] for end in ("p2", "p5") for row in review.links(end)] == ["accept", "accept"]
    review.judge("p2", "knows", "p5", "reject")
    assert pd.read_csv(sheet)["verdict"].tolist() == ["reject"]


def test_a_sheet_has_one_column_of_verdicts_in_any_case(sheet):
    sheet.write_text("head,relation,tail,Verdict\ne1,knows,e20,accept\n")
    judge(sheet, ("e1", "knows", "e21"), "reject")
    assert read(sheet).truth.tolist() == [True, False]
    sheet.write_text("head,relation,tail,Verdict,verdict\n")
    with pytest.raises(ValueError, match="at most one for verdicts"):
        VerdictSheet(sheet).check()


def test_what_others_wrote_in_the_sheet_stays(sheet):
    sheet.write_text("\ufeffhead;relation;tail;verdict;comment\ne1;knows;e20;Yes;a, b\ne1;knows;e21\n007;knows;e1;no\n")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda tail: judge(sheet, ("e1", "knows", f"e{tail}"), "reject"), range(21, 25)))
    written = pd.read_csv(sheet, dtype=str)
    assert written["verdict"].tolist() == ["Yes", "reject", "no", "reject", "reject", "reject"]
    assert (written["comment"][0], written["head"][2]) == ("a, b", "007")
    assert get(sheet, "verdicts")[-1]["verdict"] == "accept"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.invalid:8765"}, 400),
        ({"Host": "localhost.other.invalid"}, 400),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "127.0.0.1:8765", "Origin": "http://127.0.0.1:8765", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_other_sites_and_hosts_are_refused(sheet, headers, status):
    client = client_of(sheet)
    assert client.post("/api/verdicts", json=VERDICT, headers=headers).status_code == status
    assert sheet.exists() == (status == 200)
    for path in ("/", "/static/page.js", "/api/summary"):
        with client.get(path, headers=headers) as response:
            assert response.status_code == status
            assert "default-src 'self'" in response.headers["Content-Security-Policy"]


def test_a_bad_verdict_writes_nothing(sheet):
    client = client_of(sheet)
    for body in ([], VERDICT | {"tail": None}, VERDICT | {"tail": "nobody"}, VERDICT | {"verdict": "maybe"}):
        assert client.post("/api/verdicts", json=body).status_code == 400
    assert client.post("/api/verdicts", data=VERDICT).status_code == 415
    assert not sheet.exists()


def test_it_listens_on_loopback_and_says_why_it_cannot_start(sheet):
    with listen(Review(model(), "model", VerdictSheet(sheet)), 0) as server:
        assert server.socket.getsockname() == ("127.0.0.1", server.port)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "Choose another"
            in run("serve", MODEL, "--verdicts", sheet, "--port", taken.getsockname()[1], code=1).stderr
        )
    sheet.write_text("my,own\nnotes,here\n")
    assert "no sheet of verdicts" in run("serve", MODEL, "--verdicts", sheet, code=1).stderr
    assert "must end in .csv" in run("serve", MODEL, "--verdicts", sheet.with_suffix(".xlsx"), code=1).stderr
    assert sheet.read_text() == "my,own\nnotes,here\n"
