"""Whatever a page points to is there."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from manual import PAGES, ROOT, commands, inline, mentions, tokens


def anchors(page):
    """As GitHub makes them."""
    headings = [text for start, text in pairwise(tokens(page)) if start.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    names = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{name}-{seen}" if (seen := names[:at].count(name)) else name for at, name in enumerate(names)}


def links(page):
    addresses = [each.attrs.get("href") or each.attrs.get("src") for each in inline(page)]
    for address in map(urlsplit, filter(None, addresses)):
        if not address.scheme:
            target = (ROOT / page).parent / unquote(address.path) if address.path else ROOT / page
            yield target.resolve(), unquote(address.fragment)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_their_anchors_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} - {target for target, _ in links("README.md")} == set()


@pytest.mark.parametrize("page", PAGES)
def test_the_scripts_and_make_targets_exist(page):
    def arguments(program):
        return [words[0] for words in commands(page, program) + mentions(page, program) if words]

    assert not [each for each in arguments("python") if "/" in each and not (ROOT / each).is_file()]
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert not [each for each in arguments("make") if each not in targets]
