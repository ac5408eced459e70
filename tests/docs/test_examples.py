"""Each example passes the real parser and schema, and is then run, unless `only_parsed` gives a reason."""

import re
import shlex
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import typer
import yaml
from in_process import without_ray
from manual import PAGES, SERVER, blocks, commands, everywhere, mentions, named
from typer.testing import CliRunner

from hatesift.cli import app
from hatesift.core.recipe import Recipe
from hatesift.fusion.live.settings import LiveSettings
from hatesift.pipelines.data.public_sets import public_set
from hatesift.pipelines.recipes import overridden, parted, read_recipe, validate
from hatesift.serve.settings import ServeSettings

HATESIFT = typer.main.get_command(app)
LEARNING = ("prepare", "train", "tune")
# tests/serve/test_docs.py runs those that call our server.
SNIPPETS = [(page, code) for page, code in everywhere(blocks, "python") if not SERVER.search(code)]


def parse(words):
    """The command's name and its values. Nothing is run."""
    names, command = [], HATESIFT
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        names, command, words = [*names, words[0]], command.commands[words[0]], words[1:]
    if hasattr(command, "commands") or "--help" in words:
        assert words in ([], ["--help"])
        return "help", {}
    for option, value in pairwise(words):
        if option == "--chat":  # The parser itself looks for it.
            Path(Path(value).name).touch()
    return " ".join(names), command.make_context("hatesift", list(words)).params


def recipe_of(name, values):
    """What the command names as its recipe, if anything, and its changes to that."""
    if values.get("ablate"):
        return values["ablate"], values["names"] or ()
    return parted(values["words"] or ()) if name in LEARNING else (None, ())


def check(words, user):
    name, values = parse(words)
    if name == "submit":
        check([*values["command"][values["command"][0] == "hatesift" :]], user)
    if name in ("serve", "watch"):
        validate(ServeSettings if name == "serve" else LiveSettings, overridden({}, values["settings"] or ()), name)
    if chosen := values.get("public_set") or values.get("set_name") or (name == "data get" and values["name"]):
        assert chosen.isupper() or public_set(chosen)
    recipe, changes = recipe_of(name, values)
    if recipe and (recipe.isupper() or recipe.endswith(".yaml")):
        recipe = user.recipe("own.yaml")
    validate(Recipe, overridden(read_recipe(recipe) if recipe else {}, changes), name)


def only_parsed(words):
    """Why a command is not run here."""
    name, values = parse(words)
    recipe, _ = recipe_of(name, values)
    bundled = read_recipe(recipe) if recipe and not recipe.isupper() and not recipe.endswith(".yaml") else None
    reasons = {
        "it needs a cluster: tests/cluster/": name == "submit" or values.get("address"),
        "it starts a server: tests/serve/, tests/test_demo.py": name in ("serve", "demo", "ui"),
        "it needs Ray's actors: tests/pipelines/": name == "tune" or values.get("ray"),
        "it names a bucket or another host": any("://" in word for word in words),
        "it downloads backbones": name == "fetch",
        "it needs a public set": values.get("public_set")
        or (name == "data get" and values["name"])
        or any("$(hatesift data get" in word for word in words),
        "it takes a value from the reader's shell": any("$" in word for word in words),
        "it reads another program's output": "-" in words,
        "it trains full-size backbones, for which tests/recipes/ has tiny ones": bundled and "classical" not in bundled,
        "it names a study, which needs Ray": name == "compare" and any(word.endswith(" study") for word in words),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


@pytest.mark.parametrize(("page", "words"), everywhere(commands, "hatesift"), ids=named)
def test_a_command_passes_the_parser_and_the_schema(page, words, user):
    check(words, user)


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_sentences_pass_too_and_may_lack_arguments(page, user):
    for words in mentions(page, "hatesift"):
        try:
            check(words, user)
        except Exception as error:
            if not re.search(r"^Missing (parameter|argument|option)|requires an argument", str(error)):
                raise AssertionError(words) from error


@pytest.mark.parametrize(
    "line",
    [
        "predict --txt a",
        "predikt",
        "train harmem",
        "train --data posts.csv train.epoch=3",
        "compare --ablate mhsdf fusion.kind=none",
        "serve review.stor=true",
        "watch a.mp4 alert_on=never",
        "data get hateexplain",
        "submit --address URL -- train --dta posts.csv",
    ],
)
def test_a_mistake_would_be_noticed(line, user):
    with pytest.raises(Exception, match=r"No such option|predikt|Did you mean|fusion\.kind|alert_on"):
        check(line.split(), user)


@pytest.mark.parametrize(("page", "text"), everywhere(blocks, "yaml"), ids=named)
def test_a_recipe_passes_the_schema(page, text, user):
    if not yaml.safe_load(text).keys() & Recipe.model_fields.keys():
        pytest.skip("another program's file")
    Path("shown.yaml").write_text(text)
    validate(Recipe, read_recipe("shown.yaml"), page)


@pytest.fixture(scope="module")
def trainings():
    """Several pages show the same training, which is too slow to repeat."""
    return []


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page, "hatesift")])
def test_the_commands_of_a_page_run_in_order(page, user, trainings):
    for words in commands(page, "hatesift"):
        if (reason := only_parsed(words)) or words in trainings:
            print(f"Not run, as {reason or 'another page shows it'}: {shlex.join(words)}", file=sys.stderr)
            continue
        name, values = parse(words)
        user.provide(name, values, recipe_of(name, values)[0])
        with without_ray():
            done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, (words, done.output)
        assert "could not be" not in done.output, words
        assert Path(values["out"]).exists() if values.get("out") else done.output, words
        if name in LEARNING and not values.get("out"):
            trainings.append(words)


@pytest.mark.parametrize(("page", "code"), SNIPPETS, ids=named)
def test_a_python_example_runs(page, code, user):
    compiled = compile(code, page, "exec")
    if "://" in code:
        pytest.skip("it names a bucket or another host")
    for path in re.findall(r"""["']([\w/-]+\.(?:png|jpg|mp4|wav|csv|jsonl))["']""", code):
        user.posts(path)
    for model in re.findall(r"""Detector\.load\(["'](.+?)["']""", code):
        user.model(model)
    exec(compiled, names := {})
    verdicts = [*names.get("verdicts", ()), *filter(None, [names.get("verdict")])]
    assert all(verdict.complete for verdict in verdicts)
