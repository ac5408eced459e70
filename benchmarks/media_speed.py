"""Times memes, voice clips and video beside the stock parts, and through every interface, on a quiet machine.

    python benchmarks/media_speed.py [--data DIR] [--only memes voice video interfaces] [--seed N]

By default the model is the `demo` recipe's, which reads writing, pixels, speech, tone and frames.
Targets: memes at 4x with OCR recall no lower; voice at 4x transformers and 2x faster-whisper, with a word error rate
within a point; a minute of video at 10x, finding the same words.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

import jiwer
import samples
from common import cold_home, options_parser, row, table, timed
from interfaces import Feature, Interfaces
from made_up import hatesift
from media_peer import Stock
from samples import Samples
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from hatesift import Detector

_DEMO = Path(__file__).parents[1] / "build/demo-model"
Quality = Callable[[list[str], list[str]], float]


def recall(truths: list[str], found: list[str]) -> float:
    def words(text: str) -> Counter[str]:
        return Counter(re.findall(r"\w+", text.lower().replace("'", "").replace("’", "")))

    hits = sum((words(truth) & words(text)).total() for truth, text in zip(truths, found, strict=True))
    return hits / sum(words(truth).total() for truth in truths)


def word_error_rate(truths: list[str], found: list[str]) -> float:
    plain = EnglishTextNormalizer({})
    return jiwer.wer(list(map(plain, truths)), list(map(plain, found)))


def beside(
    ours: Interfaces, field: str, items: Samples, peers: Mapping[str, Callable[[str], str]], measure: Quality
) -> None:
    """The first item only warms up. Each judges an item in turn, and then `Detector` takes all of them as one job."""

    def judge(*paths: str) -> list[str]:
        return [each.parts[0].text or "" for each in ours.detector.predict({field: path} for path in paths)]

    judges = {**peers, "`Detector`, one at a time": lambda path: judge(path)[0]}
    results = [[timed(each, path) for each in judges.values()] for path, _ in items][1:]
    totals = {
        name: (sum(each[at][0] for each in results), [each[at][1] for each in results])
        for at, name in enumerate(judges)
    }
    totals["`Detector`, as one job"] = timed(judge, *(path for path, _ in items[1:]))
    quality = measure.__name__.replace("_", " ").capitalize()
    table(f"{field.capitalize()}: {len(results)} items", "Path", "ms an item", "Against the first", quality)
    first = next(iter(totals.values()))[0]
    for name, (seconds, found) in totals.items():
        figure = measure([truth for _, truth in items[1:]], found)
        row(name, f"{1000 * seconds / len(results):,.0f}", f"{first / seconds:.1f}x", f"{figure:.3f}")


def main() -> None:
    parser = options_parser(__doc__)
    parser.set_defaults(model=str(_DEMO))
    parser.add_argument(
        "--only", nargs="+", default=(parts := ["memes", "voice", "video", "interfaces"]), choices=parts
    )
    parser.add_argument("--seed", type=int, default=1, help="draws other memes, clips and scenes")
    options = parser.parse_args()
    data, seed, only = options.data, options.seed, set(options.only)
    with cold_home() as folder:
        if options.model == str(_DEMO) and not _DEMO.exists():
            hatesift("train", "demo", "--out", _DEMO)
        ours, stock = Interfaces(options.model, folder), Stock()
        memes, voices = samples.memes(data, 170, seed), samples.voices(data, folder, seed)
        lengths = (5, 60, 60) if only & {"video", "interfaces"} else ()
        videos = [samples.video(data, folder / f"{at}.mp4", seed + at, length) for at, length in enumerate(lengths)]
        if "memes" in only:
            beside(ours, "image", memes[:61], {"RapidOCR, SigLIP 2 and toxic-bert": stock.meme}, recall)
        if "voice" in only:
            peers = {"Whisper-base in transformers": stock.voice, "faster-whisper int8": stock.faster_voice}
            beside(ours, "audio", voices, peers, word_error_rate)
        if "video" in only:
            starter = Detector.load()
            others = {
                "the stock parts, one frame a second": stock.video,
                "the starter, which reads only words": lambda path: starter.predict({"video": path})[0].parts[0].text,
            }
            beside(ours, "video", videos, others, recall)
        if "interfaces" in only:
            del stock
            kinds = {"image": memes, "audio": voices, "video": videos}
            posts = {field: [{field: path} for path, _ in items] for field, items in kinds.items()}
            features = [
                Feature("memes", posts["image"][:10], posts["image"][10:], 8),
                Feature("voice clips", posts["audio"][:5], posts["audio"][5:], 4),
                Feature("videos: 5 s, then a minute", posts["video"][:1], posts["video"][1:]),
            ]
            ours.compare(features, "max_replicas=1")


if __name__ == "__main__":
    main()
