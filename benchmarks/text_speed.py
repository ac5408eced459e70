"""Times text beside Detoxify's model, and through every interface, in one run on a quiet machine.

    python benchmarks/text_speed.py [--data DIR] [--only peers ray interfaces]

Targets: batches at 20x the peer in torch and 5x in int8; one text at 20x; Ray Data at 0.85x of `Detector`;
`hatesift --help` in 0.3 s and `hatesift predict --text` in 2 s.
"""

import gc
import random
import statistics
from collections.abc import Callable, Sequence

from common import cold_home, distinct_posts, options_parser, row, rows_of, table, timed
from interfaces import Feature, Interfaces
from made_up import hatesift
from sklearn.metrics import roc_auc_score


def beside_peers(ours: Interfaces, data: str) -> None:
    """In turns, so that a slow spell of the machine falls on all alike."""
    from peer import ToxicBert

    rows = rows_of("hatexplain", data, "test")
    texts, hateful = [each.post.text for each in rows], [each.fields["label"] == "hatespeech" for each in rows]
    stock, int8 = ToxicBert(), ToxicBert("int8")
    column = stock.labels.index("identity_hate")
    judges: dict[str, Callable[[Sequence[str]], Sequence[float]]] = {
        "toxic-bert, torch float32": lambda some: stock.scores(some)[:, column].tolist(),
        "toxic-bert, ONNX Runtime int8": lambda some: int8.scores(some)[:, column].tolist(),
        "`Detector`": lambda some: [each.scores["hate"] for each in ours.detector.predict(some)],
    }
    gc.freeze()  # Or one of them pays for a sweep over all three libraries' objects.
    batches, alone, scores = ({name: [] for name in judges} for _ in range(3))
    for turn in range(2):
        for name, judge in judges.items():
            judge(texts[:32])
            seconds, found = timed(judge, texts[turn * len(texts) // 2 : (turn + 1) * len(texts) // 2])
            batches[name].append(seconds)
            scores[name] += found
            alone[name] += [timed(judge, [text])[0] for text in texts[turn::20]]
    table("Text", "Path", "Posts a second", "Against torch", "One post", "Against torch", "AUROC for hate")
    first = next(iter(judges))
    for name in judges:
        seconds, one = sum(batches[name]), statistics.median(alone[name])
        row(
            name,
            f"{len(texts) / seconds:,.0f}",
            f"{sum(batches[first]) / seconds:.1f}x",
            f"{one * 1000:.2f} ms",
            f"{statistics.median(alone[first]) / one:.1f}x",
            f"{roc_auc_score(hateful, scores[name]):.3f}",
        )


def on_ray(ours: Interfaces, texts: list[str], count: int) -> None:
    posts = [{"text": texts[index % len(texts)]} for index in range(count)]
    own = len(texts) / timed(ours.detector.predict, texts)[0]
    ray = count / ours.command(posts, "--ray")[0]
    table("Ray Data", "Path", "Posts a second", "Against `Detector`")
    row("`Detector`", f"{own:,.0f}", "1x")
    row(f"`hatesift predict --ray`, {count:,} posts, start-up included", f"{ray:,.0f}", f"{ray / own:.2f}x")


def through_interfaces(ours: Interfaces, data: str, model: str) -> None:
    texts = [each.post.text for each in random.Random(0).sample(rows_of("davidson", data), 20_000)]
    table("The command line", "Command", "Seconds")
    for words in (["--help"], ["predict", "--text", "Good morning", "--model", model]):
        row(f"`hatesift {words[0]}`", f"{statistics.median(timed(hatesift, *words)[0] for _ in range(5)):.2f}")
    posts = [{"text": text} for text in texts]
    long = [{"text": " ".join(texts[start : start + 100])} for start in range(0, 6000, 100)]
    ours.compare(
        [
            Feature("tweets", posts[-200:], posts[:10_000], 250),
            Feature("tweets, with evidence", posts[-200:], posts[10_000:15_000], 250, explain=True),
            Feature("texts of 1,400 words", long[:10], long[10:], 5),
        ],
        "max_replicas=1",
    )


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="how many posts Ray Data gets")
    parser.add_argument("--only", nargs="+", default=(parts := ["peers", "ray", "interfaces"]), choices=parts)
    options = parser.parse_args()
    with cold_home() as folder:
        ours = Interfaces(options.model, folder)
        # Its word lists load with the first post that needs them, as the peers' models do before they are timed.
        ours.detector.predict(each.post.text for each in rows_of("hatexplain", options.data, "validation")[:300])
        if "peers" in options.only:
            beside_peers(ours, options.data)
        if "ray" in options.only:
            on_ray(ours, distinct_posts(options.data), options.rows)
        if "interfaces" in options.only:
            through_interfaces(ours, options.data, options.model)


if __name__ == "__main__":
    main()
