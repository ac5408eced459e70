"""Measures evidence on the HateXplain posts that have rationales: those that most annotators call hate or offensive.

    python benchmarks/evidence.py [--model M] [--data DIR] [--split validation] [--posts N]

Token F1, as in ERASER: for each post, the F1 of the dataset's tokens that any evidence touches, against those that any
annotator marked; then the mean over posts. A post without evidence scores 0, whatever its decision.

Deletion: the mean fall in the chance of harm when the tokens of the strongest piece of evidence are deleted, over the
mean fall when as many tokens, drawn at random from the whole post, are deleted.

Time: processor time with `explain=True` over that without, for the same posts, taken in turns.
"""

import random
import re
import time
from collections.abc import Iterable, Sequence

import numpy as np
from common import options_parser, rows_of

from hatesift import Detector
from hatesift.core.reading import Span

DRAWS, TIMED_POSTS, ROUNDS = 3, 200, 3


def touched(text: str, spans: Iterable[Sequence[int] | Span | None]) -> set[int]:
    tokens = [match.span() for match in re.finditer(r"\S+", text)]
    return {
        at
        for span in filter(None, spans)
        for at, (start, end) in enumerate(tokens)
        if span[0] < end and start < span[1]
    }


def falls(detector: Detector, texts: list[str], harm: np.ndarray, deleted: list[set[int]]) -> np.ndarray:
    left = [
        " ".join(token for at, token in enumerate(text.split()) if at not in own)
        for text, own in zip(texts, deleted, strict=True)
    ]
    scores = np.array([list(verdict.scores.values()) for verdict in detector.predict(left)])
    return harm - detector.folder.tasks.harm(scores)


def deletion(detector: Detector, texts: list[str], harm: np.ndarray, deleted: list[set[int]]) -> str:
    chance = random.Random(0)
    sizes = [(len(text.split()), len(own)) for text, own in zip(texts, deleted, strict=True)]
    draws = [[set(chance.sample(range(tokens), count)) for tokens, count in sizes] for _ in range(DRAWS)]
    ours, others = (
        falls(detector, texts, harm, deleted).mean(),
        np.mean([falls(detector, texts, harm, each) for each in draws]),
    )
    share = np.mean([count / tokens for tokens, count in sizes])
    return f"{ours / others:.2f}x ({ours:.3f} against {others:.3f}; {share:.0%} of a post's tokens)"


def time_ratio(detector: Detector, texts: list[str], batch: int) -> str:
    seconds = {False: 0.0, True: 0.0}
    for turn, start in enumerate([*range(0, len(texts), batch)] * ROUNDS):
        for explain in (True, False) if turn % 2 else (False, True):
            started = time.process_time()
            detector.predict(texts[start : start + batch], explain=explain)
            seconds[explain] += time.process_time() - started
    plain, explained = (1000 * seconds[each] / len(texts) / ROUNDS for each in (False, True))
    return f"{explained / plain:.2f}x ({explained:.2f} ms a post against {plain:.2f})"


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--split", default="test", choices=["train", "validation", "test"])
    parser.add_argument("--posts", type=int, help="a seeded sample of this many; all by default")
    options = parser.parse_args()
    rows = [row for row in rows_of("hatexplain", options.data, options.split) if row.fields["rationale"]]
    rows = random.Random(0).sample(rows, min(len(rows), options.posts or len(rows)))
    texts, detector = [row.post.text for row in rows], Detector.load(options.model)
    verdicts = detector.predict(texts, explain=True)

    truth = [touched(text, row.fields["rationale"]) for text, row in zip(texts, rows, strict=True)]
    spans = [[each.span for each in verdict.evidence] for verdict in verdicts]
    found = [touched(text, own) for text, own in zip(texts, spans, strict=True)]
    strongest = [touched(text, own[:1]) for text, own in zip(texts, spans, strict=True)]
    right, said, marked = np.array(
        [(len(one & other), len(one), len(other)) for one, other in zip(found, truth, strict=True)]
    ).T
    everything = np.array([len(text.split()) for text in texts])
    harm = np.array([verdict.explanation.harm for verdict in verdicts])

    print(f"{detector.folder.label}, {len(rows)} posts of the {options.split} split\n")
    print("| Measure | Result | Target |\n|---|---|---|")
    print(f"| Token F1, mean over posts | {np.mean(2 * right / (said + marked)):.3f} | 0.65 |")
    print(f"| Token F1, all tokens pooled | {2 * right.sum() / (said + marked).sum():.3f} | |")
    print(f"| Token F1 of marking every token | {np.mean(2 * marked / (everything + marked)):.3f} | |")
    print(f"| Deleting the strongest evidence | {deletion(detector, texts, harm, strongest)} | 3x |", flush=True)
    for name, batch in (("one post at a time", 1), ("in batches", TIMED_POSTS)):
        print(f"| Time, {name} | {time_ratio(detector, texts[:TIMED_POSTS], batch)} | 1.5x |")


if __name__ == "__main__":
    main()
