"""The commands that look after models: promote, policy, fetch and ui."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hatesift.commands.data import ColumnOption, column_map
from hatesift.commands.judge import Model

Share = Annotated[float | None, Option(min=0, max=1)]


def promote(
    candidate: Annotated[str, Argument(help="models:/NAME/VERSION, or NAME for its newest version.")],
    alias: Annotated[str, Option(help="The alias to move.")] = "champion",
    data: Annotated[str | None, Option(metavar="PATH", help="Labelled posts to measure both models on.")] = None,
    column: ColumnOption = None,
) -> None:
    """Give a registered model an alias, if it passes its recipe's gates against the alias's holder."""
    from hatesift.pipelines.evaluation.labelled import Selection
    from hatesift.pipelines.promote import promote

    outcome = promote(candidate, alias, Selection(data, columns=column_map(column)) if data else None)
    for passed, line in outcome.gates:
        print(f"{'pass' if passed else 'FAIL'}  {line}")
    if not outcome.promoted:
        print(f"{outcome.candidate} was not promoted.")
        raise Exit(1)
    print(f"{outcome.alias} now points to {outcome.candidate}.")


def policy(
    model: Model = "starter",
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write the model with its new thresholds.")] = None,
    flag_false_alarms: Share = None,
    review_false_alarms: Share = None,
    flag_at: Share = None,
    review_at: Share = None,
    language: Annotated[str | None, Option(help="Set --flag-at and --review-at for this language alone.")] = None,
) -> None:
    """Show a model's thresholds, or write a copy with others: from false-alarm budgets, or as given."""
    from hatesift.core.errors import InputError
    from hatesift.fusion.locate import locate
    from hatesift.pipelines.card import write_card

    folder = locate(model)
    budget = {"flag_false_alarms": flag_false_alarms, "review_false_alarms": review_false_alarms}
    budget = {key: value for key, value in budget.items() if value is not None}
    manifest = folder.manifest
    if budget:
        manifest.recipe.policy = manifest.recipe.policy.model_copy(update=budget)
        manifest.policy = manifest.policy.with_budget(manifest.recipe.policy)
    manifest.policy = manifest.policy.with_thresholds(review_at, flag_at, language)
    if out:
        copy = folder.copy_to(out)
        copy.manifest = manifest
        copy.save_manifest()
        write_card(copy)
    elif budget or flag_at is not None or review_at is not None:
        raise InputError("Say where the changed model should go with --out.")
    for name, thresholds in manifest.policy.thresholds.items():
        print(f"{name:4} review from {thresholds.review:.3f}, flag from {thresholds.flag:.3f}")


def fetch(
    models: Annotated[list[str] | None, Argument(help="By default, the starter and what the demo uses.")] = None,
) -> None:
    """Download and compile all that these models need, so that they work with no network."""
    from contextlib import closing

    from hatesift.core.environment import cores
    from hatesift.core.post import MEDIA
    from hatesift.core.sections.text import TextSettings
    from hatesift.encoders import hub
    from hatesift.encoders.media import MediaReader
    from hatesift.fusion.detector import Detector
    from hatesift.pipelines.recipes import load_job

    recipes = [] if models else [load_job("demo", None).recipe]
    if not models:
        hub.fetch(TextSettings())  # The starter names a commit of it, and a recipe of one's own names none.
    for model in models or ["starter"]:
        detector = Detector.load(model)
        detector.predict("a")
        recipes.append(detector.folder.recipe)
    for recipe in recipes:
        with closing(MediaReader(recipe, cores())) as reader:
            for modality in MEDIA:
                reader.warm(modality)
        print(f"{recipe.name} is ready.")


def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI for this machine's runs, on loopback."""
    import os
    import sys

    from hatesift.core.environment import tracking_uri
    from hatesift.pipelines.tracking import client

    if tracking_uri().startswith("http"):
        print(f"Your runs are on the server at {tracking_uri()}")
        return
    client()  # Makes the store, if no run has yet.
    print(f"MLflow UI: http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning", flush=True)
    options = ["--backend-store-uri", tracking_uri(), "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Its background jobs serve features that we do not use, and each costs a process.
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options], environment)
