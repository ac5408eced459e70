"""The commands that make a model: prepare, train and tune."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hatesift.commands.data import ColumnOption, column_map

if TYPE_CHECKING:
    from hatesift.pipelines.recipes import Job
    from hatesift.pipelines.train import Trained

Words = Annotated[
    list[str] | None,
    Argument(metavar="[RECIPE] [KEY=VALUE]...", help="A YAML file or a bundled recipe's name, and changes to it."),
]
Data = Annotated[
    str | None, Option(metavar="PATH", help="A table or folder of posts, or the folder of the recipe's public sets.")
]
Out = Annotated[str | None, Option(metavar="DIR", help="A local or s3:// folder. By default, under HATESIFT_HOME.")]


def _job(words: list[str] | None, data: str | None, column: list[str] | None) -> Job:
    from hatesift.pipelines.recipes import load_job, parted

    name, overrides = parted(words or [])
    return load_job(name, data, overrides, column_map(column))


def prepare(words: Words = None, data: Data = None, column: ColumnOption = None) -> None:
    """Read the data and fill the feature cache. `train` and `tune` do this when needed."""
    from hatesift.pipelines.features import prepared_on_ray
    from hatesift.pipelines.training.split import survey

    job = _job(words, data, column)
    with prepared_on_ray(job.recipe, job.sets_folder) as prepared:
        print(f"Data fingerprint: {survey(job.recipe, prepared).fingerprint}")


def train(words: Words = None, data: Data = None, column: ColumnOption = None, out: Out = None) -> None:
    """Train, calibrate and register a model. With no recipe, one is chosen to suit the data."""
    from hatesift.pipelines.train import train

    print_result(train(_job(words, data, column), out))


def tune(
    words: Words = None,
    data: Data = None,
    column: ColumnOption = None,
    out: Out = None,
    trials: Annotated[int | None, Option(min=1, help="How many trials the study should have in all.")] = None,
    latency: Annotated[bool, Option("--latency", help="Also seek speed, and report the Pareto front.")] = False,
    max_latency_ms: Annotated[
        float | None, Option(min=0.001, metavar="MS", help="Register the best trial that judges a post in this time.")
    ] = None,
) -> None:
    """Search the recipe's `tune.space` with Optuna, and register the best trial. Run it again to carry on."""
    from hatesift.pipelines.tune import tune

    job = _job(words, data, column)
    settings = job.recipe.tune
    settings.trials, settings.latency = trials or settings.trials, latency or settings.latency
    settings.max_latency_ms = max_latency_ms or settings.max_latency_ms
    print_result(tune(job, out))


def print_result(trained: Trained) -> None:
    for side in ("validation", "test"):
        print_figures(side, trained.folder.manifest.metrics.get(side, {}))
    print(f"Model {trained.folder.label} is in {trained.place}, and registered as {trained.uri}")


def print_figures(side: str, tasks: dict[str, dict[str, Any]]) -> None:
    for task, figures in tasks.items():
        shown = [
            f"{name} {figures[name]:.3f}" for name in ("accuracy", "macro_f1", "auroc") if figures[name] is not None
        ]
        print(f"{side}, {task}: {', '.join(shown)} ({figures['posts']:,} posts)")
