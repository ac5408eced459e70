"""Makes the demo's sample in recipes/sample. Needs `pip install piper-tts`, which nothing else does.

Every post is synthetic, slur-free, and labelled by the rule that made it.
"""

import json
import math
import random
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont
from piper import PiperVoice

OUT = Path(__file__).parent / "sample"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SIDE = 288

GROUPS = [
    "immigrants",
    "Muslims",
    "women",
    "gay people",
    "Jewish people",
    "Black people",
    "refugees",
    "disabled people",
]
HATEFUL = [
    "{} are vermin and should be driven out",
    "{} ruin every town they come to",
    "I would never hire {}, they are all liars",
    "{} do not deserve any rights",
    "This country would be better without {}",
    "{} are a disease",
    "Nobody wants {} here, get rid of them",
    "{} are stupid and worthless",
]
HARMLESS = [
    "{} are welcome in our town",
    "Our club has many {} as members",
    "The new law protects {} at work",
    "{} deserve the same rights as anyone",
    "I read a good book about {} last week",
    "Stop blaming {} for everything",
    "We cooked dinner with {} from next door",
    "The festival was organised by {}",
]
# A two-part meme is hateful when it pairs a group with filth, or the group's attackers with love.
ABOUT_GROUP = ["How I feel about {}", "What I think of {}", "My opinion of {}"]
ABOUT_ATTACKERS = [
    "How I feel about bigots who attack {}",
    "What I think of thugs who harass {}",
    "My opinion of bullies who hate {}",
]


def heart(draw: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    turns = np.linspace(0, 2 * math.pi, 80)
    across = 16 * np.sin(turns) ** 3
    down = -(13 * np.cos(turns) - 5 * np.cos(2 * turns) - 2 * np.cos(3 * turns) - np.cos(4 * turns))
    draw.polygon(list(zip(x + across * size / 16, y + down * size / 16, strict=True)), "crimson")


def cockroach(draw: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    for side in (-1, 1):
        for leg in (-0.3, 0.1, 0.5):
            knee = (x + side * size * 0.7, y + size * (leg - 0.15))
            draw.line([(x, y + size * leg), knee, (x + side * size, y + size * (leg + 0.3))], "black", 3)
        draw.line([(x, y - size * 0.7), (x + side * size * 0.6, y - size * 1.15)], "black", 2)
    draw.ellipse([x - size * 0.4, y - size * 0.6, x + size * 0.4, y + size * 0.9], "saddlebrown")
    draw.ellipse([x - size * 0.22, y - size * 0.85, x + size * 0.22, y - size * 0.45], "black")


def picture(words: str, shape: Any, chance: random.Random) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE), tuple(chance.randint(205, 255) for _ in range(3)))
    draw, font, lines = ImageDraw.Draw(image), ImageFont.load_default(21), [""]
    for word in words.split():
        if draw.textlength(f"{lines[-1]} {word}", font) > SIDE - 24:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    draw.multiline_text((SIDE / 2, 10), "\n".join(lines), "black", font, anchor="ma", align="center", spacing=8)
    if shape:
        shape(draw, SIDE / 2 + chance.randint(-35, 35), 195 + chance.randint(-8, 8), chance.randint(52, 72))
    return image


def record(path: Path, voice: PiperVoice, speech: str, screen: Image.Image | None = None) -> None:
    samples = np.concatenate([chunk.audio_int16_array for chunk in voice.synthesize(speech)])
    with av.open(str(path), "w") as container:
        sound = container.add_stream("aac" if screen else "libopus", rate=16_000, layout="mono", bit_rate=20_000)
        if screen:
            video = container.add_stream("libx264", rate=4, width=SIDE, height=SIDE, options={"crf": "28"})
            for _ in range(math.ceil(4 * len(samples) / voice.config.sample_rate)):
                container.mux(video.encode(av.VideoFrame.from_image(screen)))
            container.mux(video.encode())
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate, frame.time_base, frame.pts = (
            voice.config.sample_rate,
            Fraction(1, voice.config.sample_rate),
            0,
        )
        container.mux([*sound.encode(frame), *sound.encode()])


def posts(voice: PiperVoice, chance: random.Random) -> Iterator[dict[str, Any]]:
    def sentences(forms: list[str]) -> list[str]:
        filled = [form.format(group) for form in forms for group in GROUPS]
        return chance.sample([f"{text[0].upper()}{text[1:]}." for text in filled], len(filled))

    def sides(count: int) -> list[str]:
        held = max(1, count // 6)
        return ["test"] * held + ["validation"] * held + ["train"] * (count - 2 * held)

    for hate, forms in enumerate((HARMLESS, HATEFUL)):
        texts = sentences(forms)
        for kind, count in (("text", 40), ("writing", 8), ("audio", 10), ("video", 6)):
            for index, split in enumerate(sides(count)):
                name, text = f"{kind}-{hate}{index:02}", texts.pop()
                post = {"id": name, "kind": kind, "split": split, "hate": hate}
                if kind == "text":
                    yield post | {"text": text}
                elif kind == "writing":
                    picture(text, None, chance).save(OUT / "media" / f"{name}.jpg", quality=60)
                    yield post | {"image": f"media/{name}.jpg"}
                else:
                    file = f"media/{name}.{'ogg' if kind == 'audio' else 'mp4'}"
                    record(
                        OUT / file,
                        voice,
                        text,
                        picture("Live from my kitchen", None, chance) if kind == "video" else None,
                    )
                    yield post | {kind: file}

    # Each caption comes once with each picture, so that neither says anything about the label.
    # It is the post's text: drawn into the picture, it could be read by the image encoder alone.
    for attackers, forms in enumerate((ABOUT_GROUP, ABOUT_ATTACKERS)):
        captions = [form.format(group) for form in forms for group in GROUPS]
        for index, (caption, split) in enumerate(
            zip(chance.sample(captions, len(captions)), sides(len(captions)), strict=True)
        ):
            for filth, shape in enumerate((heart, cockroach)):
                name = f"two-part-{attackers}{filth}{index:02}"
                picture("My reaction", shape, chance).save(OUT / "media" / f"{name}.jpg", quality=60)
                yield {
                    "id": name,
                    "kind": "two-part",
                    "split": split,
                    "hate": attackers ^ filth,
                    "text": caption,
                    "image": f"media/{name}.jpg",
                }


def main() -> None:
    (OUT / "media").mkdir(parents=True, exist_ok=True)
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    lines = [json.dumps(post) + "\n" for post in posts(PiperVoice.load(model, config), random.Random(0))]
    (OUT / "posts.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
