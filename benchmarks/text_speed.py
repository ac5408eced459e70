"""Times text through Python, Ray Data and HTTP beside Detoxify's model, in one run, on a quiet machine.

    python benchmarks/text_speed.py [--data DIR]

Targets: batches at 10x the peer in torch through every interface, and at 20x in Python.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import distinct_posts, options_parser
from made_up import hatesift, lines, write_table
from peer import ToxicBert
from served import serving

from hatesift import Detector


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--rows", type=int, default=60_000, help="how many posts Ray Data gets")
    options = parser.parse_args()
    texts = distinct_posts(options.data)
    detector, rates = Detector.load(options.model), {}

    def report(
        name: str, posts: int, work: Callable[[], object], one: Callable[[list[str]], object] | None = None
    ) -> None:
        rates[name] = posts / seconds(work)
        alone = one and statistics.median(seconds(lambda text=text: one([text])) for text in texts[-100:])
        latency = f"; one post {alone * 1000:.1f} ms" if alone else ""
        print(
            f"{name}: {rates[name]:,.0f} posts/s, {rates[name] / next(iter(rates.values())):.1f}x{latency}", flush=True
        )

    for form, posts in (("torch", 1000), ("int8", 2000)):
        peer = ToxicBert(form)
        peer.scores(texts[-32:])
        report(f"toxic-bert, {form}", posts, lambda peer=peer, posts=posts: peer.scores(texts[:posts]), peer.scores)
    detector.predict(texts[-200:-100])
    report("Detector", 10_000, lambda: detector.predict(texts[:10_000]), detector.predict)
    expected = [verdict.scores for verdict in detector.predict(texts[:1000])]

    def gap(verdicts: list[dict]) -> float:
        return max(
            abs(each["scores"][key] - scores[key])
            for each, scores in zip(verdicts, expected, strict=False)
            for key in scores
        )

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = write_table(folder / "posts.jsonl", ({"text": texts[row % len(texts)]} for row in range(options.rows)))
        command = ["predict", table, "--model", options.model, "--ray", "--out", folder / "out.jsonl"]
        report("Ray Data, start-up included", options.rows, lambda: hatesift(*command))
        print(f"  largest gap to Detector's scores: {gap(lines((folder / 'out.jsonl').read_text())):.4f}")
        one_text = seconds(lambda: hatesift("predict", "--text", texts[0], "--model", options.model))
        print(f"`hatesift predict --text`: {one_text:.2f} s")
        print(f"`hatesift --help`: {seconds(lambda: hatesift('--help')):.2f} s")

        with (
            serving(folder / "log", "--model", options.model, "max_replicas=1") as server,
            ThreadPoolExecutor(4) as clients,
        ):
            verdicts = []

            def send(start: int) -> list[dict]:
                body = {"posts": [{"text": text} for text in texts[start : start + 250]]}
                return server.http.post("/v1/detect/batch", json=body).raise_for_status().json()["verdicts"]

            send(12_000)
            report(
                "HTTP, batches of 250",
                10_000,
                lambda: list(map(verdicts.extend, clients.map(send, range(0, 10_000, 250)))),
            )
            print(f"  largest gap to Detector's scores: {gap(verdicts):.4f}")


if __name__ == "__main__":
    main()
