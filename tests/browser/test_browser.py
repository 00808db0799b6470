"""The page of `pykeen-transa serve`, in a headless Chromium."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from ordinary_graphs import clubs
from playwright.sync_api import expect, sync_playwright
from test_ordinary_graphs import fit
from test_review import facts, offered

from pykeen_transa import load

MARKUP = "Marfan <img src=x onerror=alert(1)> syndrome"


@contextmanager
def serving(model):
    """Yield the address of a server, and then kill it without warning."""
    command = [sys.executable, "-m", "pykeen_transa", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.fixture
def page():
    if not (chromium := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        pytest.fail("This test needs chromium on the PATH, or a browser's path in CHROMIUM.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def triple_of(link):
    head, tail = (end.get_attribute("title") for end in link.locator(".triple a").all())
    return head, "knows", tail


def test_search_open_reasons_judge_restart_and_find_the_verdict(page, tmp_path):
    model, requests, errors = tmp_path / "model", [], []
    fit(clubs(count=8), model, names={"e3": MARKUP})
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    links = page.locator(".link")

    with serving(model) as address:
        page.goto(address)
        page.get_by_role("searchbox").press_sequentially("marf")
        page.locator(".matches").get_by_role("link", name=MARKUP).click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        links.first.get_by_role("button", name="Why?").click()
        expect(page.locator(".open .drawing").first).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        for key in "arau":
            page.keyboard.press(key)
        expect(links.nth(1)).to_have_attribute("data-verdict", "reject")
        links.nth(3).get_by_role("button", name="Accept").click()
        expect(links.nth(3)).to_have_attribute("data-verdict", "accept")
        accepted, rejected, undone, clicked = (triple_of(links.nth(place)) for place in range(4))
    assert all(url.startswith(address) for url in requests)

    links.nth(4).get_by_role("button", name="Accept").click()
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    expect(links.nth(4)).to_have_attribute("data-verdict", "")

    with serving(model) as address:
        page.set_viewport_size({"width": 375, "height": 700})
        page.goto(address)
        page.get_by_role("link", name="Verdicts").click()
        expect(links).to_have_count(3)
        found = [(triple_of(link), link.get_attribute("data-verdict")) for link in links.all()]
        assert found == [(clicked, "accept"), (rejected, "reject"), (accepted, "accept")]
        for name in ("Discoveries", "Doubts"):
            page.get_by_role("link", name=name).click()
            expect(page.locator("h1")).to_have_text(name)
            expect(page.locator(".open .drawing").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert not errors

    updated = load(model).update(tmp_path / "model.verdicts.csv", train=False)
    assert {accepted, clicked} <= facts(updated)
    assert offered(updated, [rejected, undone]) == {undone}
