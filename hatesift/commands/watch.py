"""`hatesift watch`."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hatesift.commands.judge import Model
from hatesift.core.printable import printable


def watch(
    source: Annotated[
        str, Argument(envvar="HATESIFT_SOURCE", help="A file, - for standard input, or an RTMP, RTSP or HLS address.")
    ],
    settings: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Such as alert_on=review or reconnect_s=600.")
    ] = None,
    model: Model = "starter",
    explain: Annotated[bool, Option("--explain", help="Add the evidence for each verdict.")] = False,
    everything: Annotated[bool, Option("--all", help="Print every verdict, not only alerts.")] = False,
    live: Annotated[
        bool | None,
        Option("--live/--recording", help="Only a live source is ever skipped: by default, an address with no length."),
    ] = None,
    chat: Annotated[
        Path | None, Option(metavar="FILE", exists=True, dir_okay=False, help="Chat lines, in a file or a named pipe.")
    ] = None,
    webhook: Annotated[
        str | None, Option(metavar="URL", help="Post each alert here, signed with HATESIFT_WEBHOOK_SECRET.")
    ] = None,
) -> None:
    """Follow a live stream or a recording and print alerts: JSON Lines when piped."""
    import asyncio
    import re

    from hatesift.core.environment import cores
    from hatesift.core.errors import InputError
    from hatesift.fusion.detector import Detector
    from hatesift.fusion.live.models import LocalModels
    from hatesift.fusion.live.settings import LiveSettings
    from hatesift.fusion.live.source import origin_of
    from hatesift.fusion.live.watch import Watch
    from hatesift.fusion.live.webhooks import SECRET_VARIABLE, Webhooks

    settings = settings or []
    if "HATESIFT_SOURCE" in os.environ and source.partition("=")[0] in LiveSettings.model_fields:
        source, settings = os.environ["HATESIFT_SOURCE"], [source, *settings]
    # Checked first, so that no message quotes a second address.
    if not all(re.match(r"\w+=", each) for each in settings):
        raise InputError("Give one source, and after it only settings such as alert_on=review.")
    chosen = _settings(settings) if settings else LiveSettings()

    def show(event: dict[str, Any]) -> None:
        if everything or event["event"] != "verdict" or not event["verdict"]["complete"]:
            _print(readable(event) if sys.stdout.isatty() else json.dumps(event))

    webhooks = Webhooks(webhook, os.environ.get(SECRET_VARIABLE), show) if webhook else None
    origin = origin_of(source, live)
    # Short texts gain nothing from a second thread, and speech needs the cores.
    with Detector.load(model, threads=1) as detector:
        asyncio.run(Watch(origin, LocalModels(detector, cores()), chosen, show, explain, chat, webhooks).run())


def _settings(overrides: list[str]) -> Any:
    from hatesift.fusion.live.settings import LiveSettings
    from hatesift.pipelines.recipes import overridden, validate

    return validate(LiveSettings, overridden({}, overrides), "Settings")


def _print(line: str) -> None:
    try:
        print(line, flush=True)
    except BrokenPipeError:
        # The reader has gone, as after `| head -1`. Stop as on Ctrl-C.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        signal.raise_signal(signal.SIGINT)


def readable(event: dict[str, Any]) -> str:
    """For a person. Users' text is quoted, and nothing in a line can drive the terminal."""
    when = "-".join(dict.fromkeys(f"{int(each // 60)}:{each % 60:04.1f}" for each in event.get("time_s", ())))
    name = event["event"]
    if verdict := event.get("verdict"):
        scores = sorted(verdict["scores"].items(), key=lambda pair: -pair[1])
        shown = ", ".join(f"{key} {value:.2f}" for key, value in scores[:3] if value >= 0.1)
        notes = " ".join(part["note"] for part in verdict["parts"] if part.get("note"))
        quoted = [json.dumps(event[key], ensure_ascii=False) for key in ("author", "text") if event.get(key)]
        name = "ALERT" if name == "alert" else verdict["decision"]
        said = [event["kind"], ": ".join(quoted), shown and f"({shown})", notes]
    elif name == "end":
        said = [f"{event['alerts']} alerts in {event['sound_s']:.0f} s of sound and {event['frames']} frames;"]
        said.append(f"{event['skipped_s']:.0f} s and {event['skipped_frames']} frames skipped")
    else:
        said = [event.get("kind"), event.get("cause") or event.get("message")]
    return printable(" ".join(filter(None, [f"{name:12}", when, *said])).rstrip())
