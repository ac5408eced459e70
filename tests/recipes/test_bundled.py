"""Each bundled recipe learns from a user's table, and serves."""

import pytest
from in_process import served, trained_here
from made_up import assert_same_scores, posts, write_table

from hatesift import Detector, InputError
from hatesift.pipelines.recipes import BUNDLED

# A random backbone, left frozen, gives an LSTM too little to learn from.
_UNFROZEN = "text.tuning=full", "train.learning_rate=2e-3", "train.epochs=20"
# The table that each learns from, and what has to shrink with the stand-in backbones.
RECIPES = {
    "mhsdf": ("all",),
    "mhsdf-bert": ("all", "text.dropout=0", "text.units=32", *_UNFROZEN),
    "mhsdf-vote": ("memes",),
    "live-transformer": ("all", "train.learning_rate=2e-3"),
    "memes-early": ("memes", "fusion.layers=1", "text.backbone=visualbert"),
    "memes-late": ("memes", "fusion.dropout=0", "train.epochs=30", "train.patience=30"),
    "memes-intermediate": ("memes",),
    "memes-bert": ("text",),
    "memes-vgg": ("image", "train.batch_size=4"),
    "bilstm": ("text",),
    "classical": ("text",),
    "english": ("text",),
    "english-vote": ("text", "vote.members.0={text.backbone: FacebookAI/roberta-base, text.precision: fp32}"),
    "amharic": ("text",),
    "tone": ("audio", "train.batch_size=4"),
}
TESTED_ELSEWHERE = {"demo", "starter", "hatexplain", "harmeme"}


def test_no_bundled_recipe_is_left_out():
    names = {path.stem for path in BUNDLED.glob("*.yaml") if not path.stem.startswith("classical-")}
    assert names == RECIPES.keys() | TESTED_ELSEWHERE


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_learns_each_modality_that_the_table_has_and_serves(name, job, data):
    folder = trained_here(job(name, *RECIPES[name]))
    kinds = {"all": ["text", "image", "audio", "video"], "memes": ["text", "image"]}
    pairs = [
        {kind: ["the cat sat on mat", "the cat zork sat on mat"][hate] if kind == "text" else data / f"{kind}{hate}"}
        for kind in kinds.get(RECIPES[name][0], RECIPES[name][:1])
        for hate in (0, 1)
    ]
    verdicts = served(folder, pairs)
    assert all(verdict.complete for verdict in verdicts)
    for post, fine, hateful in zip(pairs[::2], verdicts[::2], verdicts[1::2], strict=True):
        assert hateful.scores["label"] > fine.scores["label"] + 0.1, post
    with Detector(folder, 1) as detector:
        assert_same_scores(detector.predict(pairs[1])[0].scores, verdicts[1].scores, 1e-3)


def test_a_meme_recipe_learns_those_of_its_tasks_that_the_table_has(job, data):
    write_table(data / "moods.jsonl", [{"text": row["text"], "anti_hate": 0, "hate": 1} for row in posts(9)])
    assert list(job("memes-late", "moods").recipe.tasks) == ["hate", "anti_hate"]
    write_table(data / "bare.jsonl", [{"text": "the cat"}])
    with pytest.raises(InputError, match="none of the label columns"):
        job("memes-late", "bare")
