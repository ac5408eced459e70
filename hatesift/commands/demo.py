"""`hatesift demo`: the whole job, from raw files to verdicts over HTTP, on the bundled sample."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatesift.commands.judge import show_verdicts
from hatesift.commands.learn import print_result

_SHOWN = {"text": "a text", "two-part": "a meme", "audio": "a voice clip", "video": "a video"}
_NEXT = """
Try next:
  hatesift predict --text "Immigrants are a disease" --explain   judge a text with the starter model
  hatesift serve                                                 serve the starter on http://127.0.0.1:8000
  hatesift ui                                                    see these runs in MLflow
  hatesift train --data posts.csv                                train on your own posts
After `make demo`, run `source .venv/bin/activate` first."""


def demo() -> None:
    """Prepare, tune, train, register and serve a model on the bundled sample, and print its verdicts."""
    from hatesift.core.post import MEDIA
    from hatesift.pipelines.progress import say
    from hatesift.pipelines.recipes import load_job
    from hatesift.pipelines.train import corpus_on_ray, train_on
    from hatesift.pipelines.tune import search
    from hatesift.serve import launch
    from hatesift.serve.settings import ServeSettings

    say("1/4 Ray Data reads the synthetic sample. The first run also downloads and compiles the backbones.")
    job = load_job("demo", None)
    with launch.fast_serve_environment(), corpus_on_ray(job) as (recipe, corpus):
        say("2/4 Optuna tunes the fusion head.")
        best = search(recipe, corpus)
        say("3/4 Ray Train trains the best recipe, and MLflow registers the model.")
        trained = train_on(best.recipe, best.corpus)
        best.log_report(trained.folder)
        print_result(trained)
        say("4/4 Ray Serve starts the gateway, four encoders and the fusion head.")
        settings = ServeSettings(model=str(trained.folder.path), warm=list(MEDIA), **launch.for_one_machine())
        url = launch.start(settings, "127.0.0.1", launch.free_port())
        table = Path(str(recipe.data[0].path))
        posts = [json.loads(line) for line in table.read_text("utf-8").splitlines()]
        chosen = [
            next(post for post in posts if (post["kind"], post["split"], post["hate"]) == (kind, "test", 1))
            for kind in _SHOWN
        ]
        with ThreadPoolExecutor() as pool:
            verdicts = pool.map(lambda post: _detect(url, post, table.parent), chosen)
            for title, post, verdict in zip(_SHOWN.values(), chosen, verdicts, strict=True):
                content = " + ".join(post[key] for key in ("text", *MEDIA) if key in post)
                print(f"\nPOST /v1/detect with {title}: {content}")
                show_verdicts([verdict])
    print(_NEXT)


def _detect(url: str, post: dict[str, Any], folder: Path) -> str:
    import httpx

    from hatesift.core.post import MEDIA, as_uri

    body: dict[str, Any] = {key: post[key] for key in ("id", "text") if key in post}
    body |= {key: as_uri((folder / post[key]).read_bytes()) for key in MEDIA if key in post}
    return httpx.post(f"{url}/v1/detect", json=body, timeout=180, trust_env=False).raise_for_status().text
