"""Reads the examples and links out of the manual, so that tests use the very words that a reader sees."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import dropwhile, groupby
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md")), "mlflow/README.md"]
# Where the examples find `hatesift serve`.
SERVER = re.compile(r"(?:http://)?(?:localhost|127\.0\.0\.1):8000")


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info in languages]


def inline(page):
    return [child for each in tokens(page) for child in each.children or ()]


def commands(page, program):
    """The arguments of each call of the program in the page's shell examples, in order."""
    scripts = blocks(page, "sh", "bash", "shell")
    return [words[1:] for script in scripts for words in _calls(script) if words[0] == program]


def mentions(page, program):
    """The same for the page's sentences and tables, which may name a command without its arguments."""
    spans = [each.content for each in inline(page) if each.type == "code_inline"]
    calls = [words for span in spans if span.startswith(f"{program} ") for words in _calls(span)]
    return [words[1:] for words in calls if words[0] == program]


def everywhere(find, *arguments):
    return [(page, each) for page in PAGES for each in find(page, *arguments)]


def named(value):
    """A test's id."""
    return " ".join(value if isinstance(value, list) else value.split()[:4])


def _calls(script) -> Iterator[list[str]]:
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;()")
        lexer.whitespace_split = True
        for between, call in groupby(lexer, lambda word: word != "" and not word.strip("|&;()")):
            words = list(dropwhile(lambda word: re.match(r"\w+=", word), call))
            for word in words:
                # A command inside another: `"$(hatesift ...)"`, or `ray exec FILE 'hatesift ...'`.
                if inner := re.fullmatch(r"\$\((.*)\)|(hatesift .*)", word):
                    yield from _calls(inner[1] or inner[2])
            redirected = next((at for at, word in enumerate(words) if re.match(r"\d?[<>]", word)), None)
            if words[:redirected] and not between:
                yield words[:redirected]
