"""Loads the service with single, distinct posts beside Detoxify's model behind FastAPI, on a quiet machine.

    python benchmarks/http_load.py [--data DIR] [--only speed overload]

Targets: 15x the plain peer's requests a second and a quarter of its median latency; text p95 within 3x of idle while
videos are judged; flat memory and recovery at 5x capacity. All traffic stays on loopback.
"""

import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
import httpx
import numpy as np
import uvloop
from common import distinct_posts, megabytes, memory_of, options_parser
from media_inputs import restless, spoken, video
from served import KEY, Server, serving, until

from hatesift.core.post import as_uri
from hatesift.serve.launch import free_port

HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
Answers = list[tuple[int, float]]


async def load(url: str, bodies: Iterator[str], clients: int, for_s: float, pause_s: float = 0) -> Answers:
    """Each answer's status and seconds. Each client waits for its answer before it sends again."""
    answers: Answers = []
    end = time.perf_counter() + for_s
    async with aiohttp.ClientSession(headers=HEADERS, connector=aiohttp.TCPConnector(limit=0)) as session:

        async def client() -> None:
            while (start := time.perf_counter()) < end:
                async with session.post(url, data=next(bodies)) as response:
                    await response.read()
                answers.append((response.status, time.perf_counter() - start))
                await asyncio.sleep(pause_s)

        await asyncio.gather(*(client() for _ in range(clients)))
    return answers


async def flood(url: str, bodies: Iterator[str], per_s: float, for_s: float) -> Counter[int]:
    """Sends at a fixed rate, whatever comes back."""
    async with aiohttp.ClientSession(headers=HEADERS, connector=aiohttp.TCPConnector(limit=0)) as session:

        async def send() -> int:
            async with session.post(url, data=next(bodies)) as response:
                await response.read()
                return response.status

        start, sent = time.perf_counter(), []
        for index in range(round(per_s * for_s)):
            await asyncio.sleep(start + index / per_s - time.perf_counter())
            sent.append(asyncio.create_task(send()))
        return Counter(await asyncio.gather(*sent))


def percentiles(answers: Answers) -> str:
    assert {status for status, _ in answers} == {200}
    return "p50 {:.1f}, p95 {:.1f}, p99 {:.1f} ms".format(
        *np.percentile([1000 * each for _, each in answers], [50, 95, 99])
    )


def measure(name: str, url: str, bodies: Iterator[str]) -> None:
    uvloop.run(load(url, bodies, 4, 2))
    print(f"{name}, one client: {percentiles(uvloop.run(load(url, bodies, 1, 6)))}")
    start = time.perf_counter()
    answers = uvloop.run(load(url, bodies, 64, 10))
    print(
        f"{name}, 64 clients: {len(answers) / (time.perf_counter() - start):.0f} requests/s, {percentiles(answers)}",
        flush=True,
    )


@contextmanager
def peer_serving(factory: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "--factory",
        f"peer:{factory}",
        "--port",
        str(port),
        "--log-level",
        "error",
    ]

    def up() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/docs", trust_env=False).is_success
        return False

    with subprocess.Popen(command, cwd=Path(__file__).parent) as process:
        try:
            until(up)
            yield url
        finally:
            process.terminate()


def beside_videos(server: Server, bodies: Iterator[str]) -> None:
    clip = as_uri(video(restless(seconds=10, size=(1280, 720)), np.tile(spoken(), 4)))
    # Each post names another language, which keeps it out of the cache.
    clips = (json.dumps({"video": clip, "language": f"en-{number}"}) for number in itertools.count())
    url = f"{server.url}/v1/detect"
    uvloop.run(load(url, clips, 1, 0.1))

    async def both() -> list[Answers]:
        return await asyncio.gather(load(url, bodies, 1, 15, 0.02), load(url, clips, 2, 15))

    print(f"Text when idle: {percentiles(uvloop.run(load(url, bodies, 1, 10, 0.02)))}")
    text, videos = uvloop.run(both())
    print(f"Text while {len(videos)} videos of 10 s at 720p are judged: {percentiles(text)}", flush=True)


def overload(server: Server, texts: Iterator[str]) -> None:
    # In batches, since a generator on the same cores could not send five times the capacity post by post.
    size, url = 50, f"{server.url}/v1/detect/batch"
    batches = (
        json.dumps({"posts": [{"text": text} for text in itertools.islice(texts, size)]}) for _ in itertools.count()
    )
    bodies = (json.dumps({"text": text}) for text in texts)
    capacity = len(uvloop.run(load(url, batches, 4, 5))) / 5
    replicas = [len(server.replicas("text"))]
    with memory_of(server.process, 10) as memory:
        statuses = uvloop.run(flood(url, batches, 5 * capacity, 60))
    replicas.append(len(server.replicas("text")))
    print(f"A minute at {5 * capacity * size:,.0f} posts/s, 5x capacity: {dict(statuses)}")
    print(f"  memory every 10 s: {', '.join(f'{each:,.0f}' for each in memory)} MB")
    print(f"  straight after, one client: {percentiles(uvloop.run(load(f'{server.url}/v1/detect', bodies, 1, 3)))}")
    until(lambda: len(server.replicas("text")) == 1)
    print(f"  text replicas: {replicas[0]} before, {replicas[1]} under load, and 1 again after it")


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=["speed", "overload"], default=["speed", "overload"])
    options = parser.parse_args()
    posts = distinct_posts(options.data)
    # Trailing spaces add no token, and keep later rounds out of the cache.
    texts = (text + " " * lap for lap in itertools.count() for text in posts)
    bodies = (json.dumps({"text": text}) for text in texts)
    if "speed" in options.only:
        for name, factory in {"toxic-bert, plain": "plain_app", "toxic-bert, batched int8": "batched_app"}.items():
            with peer_serving(factory) as url:
                measure(name, f"{url}/v1/detect", bodies)
    with tempfile.TemporaryDirectory() as folder:
        if "speed" in options.only:
            with serving(Path(folder, "log"), "--model", options.model) as server:
                print(f"hatesift, text only: {megabytes(server.process):,.0f} MB")
                measure("hatesift", f"{server.url}/v1/detect", bodies)
                beside_videos(server, bodies)
        if "overload" in options.only:
            with serving(Path(folder, "log"), "--model", options.model, "downscale_delay_s=5") as server:
                overload(server, texts)


if __name__ == "__main__":
    main()
