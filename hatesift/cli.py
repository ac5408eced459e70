"""The command line. Exit status: 0 done, 2 bad input or usage, 1 anything else."""

import signal
import sys

import typer

from hatesift.commands import compare, data, demo, judge, learn, manage, review, serve, submit, trends, watch

app = typer.Typer(
    help="Hate-speech detection for text, memes, audio, video and live streams.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Pretty tracebacks print local variables, and so posts.
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    judge.predict,
    learn.prepare,
    learn.train,
    learn.tune,
    judge.evaluate,
    compare.compare,
    manage.promote,
    manage.policy,
    manage.fetch,
    manage.ui,
    serve.serve,
    watch.watch,
    submit.submit,
    trends.trends,
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(review.app, name="review")


def main() -> None:
    # As an exception, a request to end lets Ray stop and MLflow mark the run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app(prog_name="hatesift")
    except Exception as error:
        from hatesift.core.errors import HatesiftError, InputError

        if not isinstance(error, HatesiftError):
            raise
        print(f"hatesift: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
