"""Readers for the public sets of memes, speech and video."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hatesift.pipelines.data.columns import modality_of
from hatesift.pipelines.data.rows import Row, Split, split_by_hash, stable_hash
from hatesift.pipelines.data.set_files import csv_records, json_records, set_row

_RAVDESS_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")


def harmeme(folder: Path) -> Iterator[Row]:
    """The supplied text stays out of the post: a model must read the picture, as it will in use."""
    for split in ("train", "val", "test"):
        for where, record in json_records(folder / "annotations" / f"{split}.jsonl"):
            intensity = record["labels"][0]
            fields = {"label": int(intensity != "not harmful"), "intensity": intensity, "supplied_text": record["text"]}
            yield set_row(where, split, "en", fields, id=record["id"], image=folder / "images" / record["image"])


def _speaker_splits(speakers: Iterable[str]) -> dict[str, Split]:
    """Speakers are too few for a draw each, which could leave a split empty. They are dealt out in seeded order."""
    order = sorted(set(speakers), key=stable_hash)
    held = max(1, round(len(order) / 10))
    return {
        speaker: "test" if rank < held else "validation" if rank < 2 * held else "train"
        for rank, speaker in enumerate(order)
    }


def _clips(folder: Path, pattern: str) -> dict[Path, list[str]]:
    """Each clip, and the codes in its name, of which the last is the speaker."""
    return {path: path.stem.split("-") for path in sorted(folder.glob(pattern)) if modality_of(path.name) == "audio"}


def ravdess(folder: Path) -> Iterator[Row]:
    clips = _clips(folder, "Actor_*/*")
    splits = _speaker_splits(codes[-1] for codes in clips.values())
    for path, (_, _, emotion, intensity, _, _, speaker) in clips.items():
        fields = {
            "label": _RAVDESS_EMOTIONS[int(emotion) - 1],
            "intensity": "strong" if intensity == "02" else "normal",
            "speaker": speaker,
            "gender": "male" if int(speaker) % 2 else "female",
        }
        yield set_row(str(path), splits[speaker], "en", fields, id=path.stem, audio=path)


def ased(folder: Path) -> Iterator[Row]:
    clips = _clips(folder, "0[1-5]*/*")
    splits = _speaker_splits(codes[-1] for codes in clips.values())
    for path, (*_, gender, speaker) in clips.items():
        fields = {
            "label": path.parent.name[2:].lower(),
            "speaker": speaker,
            "gender": "female" if gender == "01" else "male",
        }
        yield set_row(str(path), splits[speaker], "am", fields, id=path.stem, audio=path)


def mustard_ext(folder: Path) -> Iterator[Row]:
    """Only the utterances that have a clip. One character speaks most of them, so the split is by scene."""
    # The table mixes encodings.
    for where, record in csv_records(folder / "extended_dataset.csv", errors="replace"):
        scene = record["SCENE"]
        clip = folder / "utterance" / f"{scene}.mp4"
        if record["KEY"] == f"{scene}_u" and clip.is_file():
            fields = {
                "label": int(float(record["Sarcasm"])),
                "speaker": record["SPEAKER"],
                "supplied_text": record["SENTENCE"],
            }
            yield set_row(where, split_by_hash(scene), "en", fields, id=scene, video=clip)
