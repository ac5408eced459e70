"""`hatesift submit`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from hatesift.commands.data import column_map

if TYPE_CHECKING:
    from hatesift.pipelines.parcel import Parcel

# An option with its value, or an argument.
Word = tuple[str | None, str | None]
_FILES = ("--posts", "--chat", "--keywords", "--from")


def submit(
    context: Context,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="As it would follow `hatesift`.")],
    address: Annotated[str, Option(metavar="URL", help="The cluster's dashboard. RAY_AUTH_TOKEN holds its token.")],
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and do not wait for it.")] = False,
    env: Annotated[list[str] | None, Option(metavar="NAME", help="Also give the job this variable's value.")] = None,
) -> None:
    """Run a command as a Ray job. The package, the recipe and local data go with it."""
    import tempfile

    from hatesift.core.environment import shared_settings
    from hatesift.pipelines.parcel import Parcel, copy_package
    from hatesift.pipelines.progress import say
    from hatesift.pipelines.submit import Cluster

    with tempfile.TemporaryDirectory(prefix="hatesift-job-") as folder:
        (files := Path(folder, "job")).mkdir()
        words = for_the_cluster(context.find_root(), command, Parcel(files))
        cluster = Cluster(address)
        job = cluster.submit(words, copy_package(Path(folder)), files, env or ())
    later = f"To follow or stop it: ray job logs --follow {job} --address {address}, or ray job stop"
    if detach:
        print(job)
        if (server := shared_settings().get("MLFLOW_TRACKING_URI", "")).startswith("http"):
            say(f"MLflow: {server.rstrip('/')}/#/experiments?workflowType=machine_learning")
        say(later)
        return

    def show(line: str) -> None:
        # A job has one log. Verdicts are told from the rest, so that they can be piped.
        result = words[0] not in ("predict", "watch") or line.startswith("{")
        print(line, file=sys.stdout if result else sys.stderr, flush=True)

    say(f"Job {job}")
    try:
        status = cluster.follow(job, show)
    except BaseException:
        say(f"The job goes on. {later}")
        raise
    raise Exit(status)


def for_the_cluster(root: Any, command: list[str], parcel: Parcel) -> list[str]:
    """The command, with each local file packed and named as the job will find it."""
    from hatesift.core.errors import InputError, unknown
    from hatesift.core.storage import is_uri

    names: list[str] = []
    chosen, rest = root.command, command[command[0] == "hatesift" :]
    while rest and hasattr(chosen, "commands"):
        if rest[0] not in chosen.commands.keys() - {"submit"}:
            raise unknown("command", rest[0], chosen.commands.keys() - {"submit"})
        names, chosen, rest = [*names, rest[0]], chosen.commands[rest[0]], rest[1:]
    name = " ".join(names)
    chosen.make_context(f"hatesift {name}", list(rest))  # Shows a mistake in usage here, and at once.
    words = list(_words(chosen, rest))
    columns = column_map([str(value) for option, value in words if option == "--column"])
    given = {option for option, _ in words}

    def moved(option: str, value: str) -> str:
        if option == "--out" and not is_uri(value):
            raise InputError(f"--out {value} would stay on the cluster's head, and be lost. Give an s3:// address.")
        if option == "--data":
            return parcel.table(value, columns)
        return parcel.model(value) if option == "--model" else parcel.file(value) if option in _FILES else value

    options = [
        option if value is None else f"{option}={moved(option, value)}"
        for option, value in words
        if option and option != "--ablate"
    ]
    arguments = [str(value) for option, value in words if option is None]
    ablated = [str(value) for option, value in words if option == "--ablate"]
    if name in ("prepare", "train", "tune") or ablated:
        arguments = parcel.recipe([*ablated, *arguments], columns, with_data="--data" not in given)
        options += [f"--ablate={arguments.pop(0)}"] if ablated else []
    elif name in ("predict", "data check"):
        arguments = [parcel.table(each, columns) for each in arguments]
    elif name in ("compare", "trends", "watch", "fetch"):
        arguments = [parcel.file(each) if Path(each).exists() else each for each in arguments]
    return [*names, *options, "--", *arguments]


def _words(command: Any, tokens: list[str]) -> Iterator[Word]:
    valued = {name for each in command.params if not getattr(each, "is_flag", True) for name in each.opts}
    pending = iter(tokens)
    for token in pending:
        name, equals, value = token.partition("=")
        if token == "--":
            yield from ((None, each) for each in pending)
        elif name in valued:
            yield name, value if equals else next(pending)
        else:
            yield (token, None) if token.startswith("--") else (None, token)
