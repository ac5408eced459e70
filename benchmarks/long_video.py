"""Shows that memory stays flat, and time linear, as a video gets longer.

    python benchmarks/long_video.py [--minutes 6 60] [--frames]

Each video has a moving shape, and once a minute a second of writing and a spoken sentence. Each is read in a fresh
process, whose peak memory is counted together with its decoder's.
"""

import argparse
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import psutil

from hatesift.core.environment import cores
from hatesift.core.recipe import Recipe
from hatesift.encoders.media import MediaReader

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from media_inputs import MARKER, QUICK, RATE, spoken, written

SIZE, FPS = (640, 360), 5


def make_video(path: Path, minutes: int) -> None:
    sound = np.zeros((1, 60 * RATE), np.float32)
    sound[0, 10 * RATE : 10 * RATE + len(spoken())] = spoken()
    with av.open(path, "w") as container:
        pictures = container.add_stream("libx264", FPS, {"preset": "ultrafast"})
        pictures.cctx.width, pictures.cctx.height = SIZE
        voice = container.add_stream("aac", RATE, QUICK["aac"], layout="mono")
        blank = np.asarray(written("", SIZE))
        for minute in range(minutes):
            marked = np.asarray(written(f"{MARKER} {minute}", SIZE))
            for step in range(60 * FPS):
                second = step // FPS
                if step % FPS == 0:
                    heard = av.AudioFrame.from_ndarray(sound[:, second * RATE : (second + 1) * RATE], "fltp", "mono")
                    heard.sample_rate = RATE
                    container.mux(voice.encode(heard))
                    pixels = (marked if second == 31 else blank).copy()
                    pixels[20:60, second // 4 * 40 : second // 4 * 40 + 40] = 90
                    frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
                frame.pts = minute * 60 * FPS + step
                container.mux(pictures.encode(frame))
        container.mux([*pictures.encode(None), *voice.encode(None)])


def reader_for(frames: bool) -> MediaReader:
    reader = MediaReader(Recipe.model_validate({"audio": {}, "video": {} if frames else None}), cores())
    reader.warm("video")
    return reader


def compile_models(frames: bool) -> None:
    reader_for(frames).close()


def measure(path: Path, frames: bool) -> tuple[float, float, str]:
    """Seconds, peak megabytes, and what was found."""
    reader, process, done, peak = reader_for(frames), psutil.Process(), threading.Event(), 0
    family = [process, *process.children()]

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, sum(member.memory_info().rss for member in family))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    part = reader.read("video", str(path))
    seconds = time.perf_counter() - start
    done.set()
    seen, heard = (
        sum(passage.text.count(MARKER) for passage in part.passages if passage.source == source)
        for source in ("writing", "speech")
    )
    return seconds, peak / 2**20, f"{part.status}, marker seen {seen} and heard {heard} times"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, nargs=2, default=[6, 60])
    parser.add_argument("--frames", action="store_true", help="also run the image encoder")
    options = parser.parse_args()
    results = []
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        # Converting a model takes far more memory than running it, so it is done apart.
        fresh.submit(compile_models, options.frames).result()
        for minutes in options.minutes:
            make_video(path := Path(folder, f"{minutes}.mp4"), minutes)
            seconds, megabytes, found = fresh.submit(measure, path, options.frames).result()
            print(f"{minutes} min: {seconds:.1f} s, peak {megabytes:.0f} MB; {found}", flush=True)
            results.append((seconds / minutes, megabytes))
    pace, memory = np.divide(results[1], results[0])
    print(f"Longer against shorter: {memory:.2f}x the memory, {pace:.2f}x the time for each minute")


if __name__ == "__main__":
    main()
