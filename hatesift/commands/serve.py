"""`hatesift serve`."""

import time
from contextlib import ExitStack
from typing import Annotated, Any

from typer import Argument, Option

from hatesift.commands.judge import Model


def serve(
    settings: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Such as warm=[image] or deadline_s=30.")
    ] = None,
    model: Model = "starter",
    host: Annotated[str, Option(help="Beyond loopback, HATESIFT_API_KEY must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    address: Annotated[
        str | None, Option(metavar="URL", help="The dashboard of a running Ray cluster to serve on.")
    ] = None,
) -> None:
    """Serve a model over HTTP with Ray Serve. With models:/NAME@ALIAS, follow the alias."""
    from hatesift.fusion.detector import Detector
    from hatesift.pipelines.cluster import configure_ray, on_cluster, ray_session
    from hatesift.pipelines.progress import say
    from hatesift.pipelines.recipes import overridden, validate
    from hatesift.pipelines.sharing import shared_model
    from hatesift.serve import launch
    from hatesift.serve.fetch import Fetcher
    from hatesift.serve.settings import ServeSettings, check_exposure, key_hashes_from_environment

    defaults: dict[str, Any] = {} if address or on_cluster() else launch.for_one_machine()
    values = overridden(defaults | {"model": model, "api_key_hashes": key_hashes_from_environment()}, settings or ())
    chosen = validate(ServeSettings, values, "Settings")
    check_exposure(host, chosen)
    Fetcher(chosen.allow_urls, chosen.max_body_bytes)  # Refuses a malformed allow-list.
    if address:
        configure_ray(private=False)
        launch.deploy(chosen, address, host, port)
        print(f"The cluster is serving {model} on {host}:{port}")
        return

    if not on_cluster():
        launch.free_port(host, port)
    if chosen.review.store:
        from hatesift.serve.review.store import Store

        Store(chosen.review).engine.dispose()  # Refuses a database that cannot be opened.
    # Compiling here shows a model's faults before Ray starts, and spares each replica the compiler's memory.
    Detector.load(chosen.model).predict("a")
    with ExitStack() as stack:
        if not on_cluster():
            stack.enter_context(launch.fast_serve_environment())
        stack.enter_context(ray_session())
        if on_cluster():
            chosen.model = chosen.model if chosen.model.startswith("models:") else shared_model(chosen.model)
        url = launch.start(chosen, host, port)
        if on_cluster():
            stack.callback(launch.stop)
        print(f"Serving {model} at {url}", flush=True)
        say(f"Console: {url}/ and documentation: {url}/docs. Press Ctrl-C to stop.")
        while True:
            time.sleep(3600)
