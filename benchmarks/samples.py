"""Real media for the benchmarks, each item with the words that it holds."""

import random
import textwrap
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from common import rows_of
from media_inputs import QUICK, RATE, recording, samples_of, silence
from PIL import ImageDraw, ImageFont

Samples = list[tuple[str, str]]
_FPS = 25


def memes(data: str | None, count: int, seed: int) -> Samples:
    """HarMeme's, against the transcriptions that come with it."""
    rows = random.Random(seed).sample(rows_of("harmeme", data, "train"), count)
    return [(row.post.image[0], row.fields["supplied_text"]) for row in rows]


def _scenes(data: str | None, seed: int) -> Samples:
    rows = rows_of("mustard_ext", data)
    return [(row.post.video[0], row.fields["supplied_text"]) for row in random.Random(seed).sample(rows, len(rows))]


def voices(data: str | None, folder: Path, seed: int) -> Samples:
    """Lines from television, strung together into clips of 3 to 15 s."""
    chance, found, held, words, wanted_s = random.Random(seed), [], silence(0), [], 3.0
    for path, text in _scenes(data, seed):
        line = np.concatenate([samples_of(path), silence(0.2)])
        if len(held) >= 3 * RATE and len(held) + len(line) > wanted_s * RATE:
            (clip := folder / f"{len(found)}.wav").write_bytes(recording(held))
            found.append((str(clip), " ".join(words)))
            held, words, wanted_s = silence(0), [], chance.uniform(3, 15)
        held, words = np.concatenate([held, line]), [*words, text]
    return [(path, text) for path, text in found if Path(path).stat().st_size <= 15 * RATE * 2 + 100]


def video(data: str | None, path: Path, seed: int, seconds: int = 60) -> tuple[str, str]:
    """Scenes from television at 720p. Each has its own sound, and another scene's line as a caption."""
    scenes, font, words, sounds, frames = _scenes(data, seed), ImageFont.load_default(40), [], [], 0
    with av.open(path, "w") as out:
        pictures = out.add_stream("libx264", _FPS, {"preset": "veryfast"}, width=1280, height=720)
        voice = out.add_stream("aac", RATE, QUICK["aac"], layout="mono")
        for (scene, said), (_, caption) in zip(scenes, reversed(scenes), strict=True):
            lines = textwrap.wrap(caption, 50)[:2]
            with av.open(scene) as source:
                shown = [frame.to_image(width=1280, height=720) for frame in source.decode(video=0)]
            for image in shown:
                style = {"anchor": "md", "align": "center", "stroke_width": 2, "stroke_fill": "black"}
                ImageDraw.Draw(image).multiline_text((640, 690), "\n".join(lines), "white", font, **style)
            sound = samples_of(scene)
            sounds.append(sound[: (count := len(sound) * _FPS // RATE) * RATE // _FPS])
            for index in range(count):
                frame = av.VideoFrame.from_image(shown[index * len(shown) // count])
                frame.pts, frame.time_base = frames + index, Fraction(1, _FPS)
                out.mux(pictures.encode(frame))
            words += [said, *lines]
            if (frames := frames + count) >= seconds * _FPS:
                break
        heard = av.AudioFrame.from_ndarray(np.concatenate(sounds)[None], "fltp", "mono")
        heard.sample_rate, heard.pts = RATE, 0
        out.mux([*pictures.encode(None), *voice.encode(heard), *voice.encode(None)])
    return str(path), " ".join(words)
