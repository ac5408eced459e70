"""What the review store costs plain chat, on a quiet machine: the service with it off, and with many corrections.

    python benchmarks/review_store.py [--data DIR] [--corrections N] [--only gateway http]

Target: no noticeable change in requests a second or latency. All traffic stays on loopback.
"""

import asyncio
import itertools
import json
import tempfile
import time
from pathlib import Path

from common import distinct_posts, options_parser
from http_load import measure
from served import serving

from hatesift.core.post import Post
from hatesift.core.tasks import Task, Tasks
from hatesift.core.verdict import PartVerdict, Verdict
from hatesift.serve.review.cases import Decided, Seen
from hatesift.serve.review.desk import Desk
from hatesift.serve.review.settings import ReviewSettings
from hatesift.serve.review.store import Store

TASKS = Tasks({"hate": Task(kind="binary")})
PARTS = [PartVerdict(modality="text", status="checked")]
VERDICT = Verdict(decision="review", complete=True, model="m", scores={"hate": 0.5}, parts=PARTS)


async def in_gateway(store: Store, posts: list[Seen]) -> None:
    desk = Desk(store)
    start = time.process_time()
    for seen in posts:
        await desk.corrected([seen], time.monotonic())
    middle = time.process_time()
    for seen in posts:
        desk.hold(seen)
    await desk.close()
    for name, spent in (("looking for a correction", middle - start), ("queueing", time.process_time() - middle)):
        print(f"{name}: {1e6 * spent / len(posts):.0f} µs of CPU a post")


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--corrections", type=int, default=5000)
    parser.add_argument("--only", nargs="+", choices=["gateway", "http"], default=["gateway", "http"])
    options = parser.parse_args()
    posts = distinct_posts(options.data)
    bodies = (json.dumps({"text": f"{text} {lap}"}) for lap in itertools.count() for text in posts)
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/review.db"
        store = Store(ReviewSettings(store=url))
        for index in range(options.corrections):
            store.correct(Seen(Post(text=f"corrected post {index}"), VERDICT, TASKS), Decided(decision="allow"), {})
        if "gateway" in options.only:
            asyncio.run(in_gateway(store, [Seen(Post(text=text), VERDICT, TASKS) for text in posts[:5000]]))
        for name, setting in {"store off": "false", "store on": url}.items() if "http" in options.only else ():
            with serving(Path(folder, "log"), "--model", options.model, f"review.store={setting}") as server:
                measure(name, f"{server.url}/v1/detect", bodies)


if __name__ == "__main__":
    main()
