"""Measures what is lost when the same words are drawn as a meme, or spoken by a synthesiser, and not typed.

    python benchmarks/words_in_media.py FOLDER [--data DIR]

Makes 300 of dynahate's test texts into files in FOLDER, unless they are there. Speaking needs `pip install piper-tts`.
Target: AUROC within 0.03 of the typed text.
"""

import random
import textwrap
import wave
from pathlib import Path

import numpy as np
from common import options_parser, rows_of
from PIL import Image, ImageDraw, ImageFont
from sklearn.metrics import roc_auc_score

from hatesift import Detector
from hatesift.core.environment import cores
from hatesift.fusion.locate import locate
from hatesift.pipelines.cache import CachedMediaReader

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def draw(text: str, path: Path, seed: int) -> None:
    """White capitals with a black outline, over a blurred picture."""
    lines = textwrap.wrap(text.upper(), 30)
    colours = np.random.default_rng(seed).integers(0, 255, (5, 5, 3), np.uint8)
    image = Image.fromarray(colours).resize((720, max(480, 44 * len(lines) + 40)), Image.Resampling.BICUBIC)
    style = {"anchor": "ma", "align": "center", "spacing": 6, "stroke_width": 2, "stroke_fill": "black"}
    ImageDraw.Draw(image).multiline_text((360, 16), "\n".join(lines), "white", ImageFont.load_default(34), **style)
    image.save(path, quality=80)


def speak(texts: dict[Path, str]) -> None:
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")))
    for path, text in texts.items():
        with wave.open(str(path), "wb") as file:
            voice.synthesize_wav(text, file)


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    rows = random.Random(0).sample(rows_of("dynahate", options.data, "test"), 300)
    texts = [row.post.text for row in rows]
    options.folder.mkdir(parents=True, exist_ok=True)
    images, clips = ([options.folder / f"{index}.{suffix}" for index in range(len(rows))] for suffix in ("jpg", "wav"))
    for index, (path, text) in enumerate(zip(images, texts, strict=True)):
        if not path.exists():
            draw(text, path, index)
    if unspoken := {path: text for path, text in zip(clips, texts, strict=True) if not path.exists()}:
        speak(unspoken)

    folder = locate(options.model)
    # Through the feature cache, so that measuring a second model reads nothing again.
    with Detector(folder, cores(), CachedMediaReader(folder.recipe, cores())) as detector:
        for field, items in {"text": texts, "image": images, "audio": clips}.items():
            verdicts = detector.predict({field: item} for item in items)
            auroc = roc_auc_score([row.fields["label"] for row in rows], [each.scores["hate"] for each in verdicts])
            print(f"{field}: AUROC {auroc:.3f}; {sum(not each.complete for each in verdicts)} incomplete", flush=True)


if __name__ == "__main__":
    main()
