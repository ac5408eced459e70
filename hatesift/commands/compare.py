"""`hatesift compare`: runs or models side by side, or a recipe beside its ablations."""

from typing import Annotated

from typer import Argument, Option

from hatesift.commands.data import ColumnOption, column_map
from hatesift.commands.judge import UseRay


def compare(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[RUN_OR_MODEL]...",
            help="Runs by id or name, a study, models:/ addresses or model folders. By default, the latest runs. "
            "With --ablate, KEY=VALUE changes to the recipe.",
        ),
    ] = None,
    data: Annotated[
        str | None, Option(metavar="PATH", help="Labelled posts to measure all on. With --ablate, those to train on.")
    ] = None,
    ablate: Annotated[
        str | None, Option(metavar="RECIPE", help="Train it, and variants that each lack one modality or part.")
    ] = None,
    out: Annotated[str, Option(metavar="DIR", help="Where the page and its figures go.")] = "comparison",
    public_set: Annotated[str | None, Option("--set", metavar="NAME", help="The public set to measure all on.")] = None,
    split: Annotated[
        str | None, Option(help="By default validation. When measuring on --data or --set, test if there is one.")
    ] = None,
    positive: Annotated[
        list[str] | None, Option(metavar="LABEL", help="A label that means yes to a yes/no task.")
    ] = None,
    most: Annotated[int, Option(min=1, max=24, help="How many of the latest runs, or of a study's trials.")] = 6,
    speed: Annotated[bool, Option(help="Time each model on a few posts.")] = True,
    column: ColumnOption = None,
    ray: UseRay = None,
) -> None:
    """Set runs or models side by side, with intervals. Writes one HTML page, and logs it to MLflow."""
    from hatesift.core.errors import InputError
    from hatesift.pipelines.compare import FIGURES, PAGE, compare, held_out_side
    from hatesift.pipelines.evaluation.comparison_views import as_text
    from hatesift.pipelines.evaluation.labelled import Selection

    if ablate:
        from hatesift.pipelines.ablate import ablate as run_ablation
        from hatesift.pipelines.recipes import load_job

        if public_set or positive:
            raise InputError("An ablation uses the recipe's own data and labels, so --set and --positive do not apply.")
        side = held_out_side(split)
        comparison = run_ablation(load_job(ablate, data, names or [], column_map(column)), out, side, speed=speed)
    else:
        selection = Selection(data, public_set, split, positive or [], column_map(column))
        comparison = compare(names or [], selection, out, most=most, speed=speed, use_ray=ray)
    print(as_text(comparison))
    print(f"\nWrote {out}/{PAGE} and {out}/{FIGURES}")
