import pytest
import yaml
from made_up import posts, write_table

from hatesift import InputError
from hatesift.core.recipe import Recipe
from hatesift.pipelines import recipes
from hatesift.pipelines.recipes import load_job
from hatesift.pipelines.tuning.space import Space


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(recipes.hub, "pin", lambda settings: None)


@pytest.mark.parametrize("path", sorted(recipes.BUNDLED.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_bundled_recipe_loads(path):
    table = None if "\ndata:" in path.read_text() else str(recipes.BUNDLED / "sample" / "posts.jsonl")
    recipe = load_job(path.stem, table).recipe
    assert recipe.name == path.stem
    assert recipe.data
    if not recipe.vote:
        Space(recipe).check()


@pytest.mark.parametrize(
    ("name", "overrides", "hint"),
    [
        ("harmeem", [], "Did you mean 'harmeme'"),
        ("harmeme", ["train.epoch=3"], "train: Unknown key 'epoch'. Did you mean 'epochs'"),
        ("harmeme", ["text.tuning=ful"], "'frozen', 'lora' or 'full'"),
        ("harmeme", ["train.start_from=startr"], "Did you mean 'starter'"),
        ("harmeme", ["data.0.set=harmem"], "Did you mean 'harmeme'"),
        ("harmeme", ["fusion.kind=apart"], "judges words only"),
        ("harmeme", ["train.epochs"], "KEY=VALUE"),
    ],
)
def test_a_mistake_is_answered_with_the_nearest_valid_name(name, overrides, hint):
    with pytest.raises(InputError, match=hint):
        load_job(name, None, overrides)


def test_a_recipe_saved_on_windows_reads_the_same_and_keeps_no_as_a_label(tmp_path):
    text = "data: posts.csv\ntasks:\n  label: {labels: [yes, no]}\ntrain:\n  learning_rate: 1e-4\n"
    (tmp_path / "my recipe.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = load_job(str(tmp_path / "my recipe.yaml"), None).recipe
    assert (recipe.name, recipe.tasks["label"].labels, recipe.train.learning_rate) == ("my-recipe", ["yes", "no"], 1e-4)
    assert recipe.data[0].path == str(tmp_path / "posts.csv")
    assert Recipe.model_validate(yaml.safe_load(yaml.safe_dump(recipe.model_dump(mode="json")))) == recipe


def test_with_no_recipe_one_is_chosen_to_suit_the_table(tmp_path):
    few = load_job(None, write_table(tmp_path / "few.jsonl", posts(30))).recipe
    many = load_job(None, write_table(tmp_path / "many.jsonl", posts(2500))).recipe
    clips = load_job(None, write_table(tmp_path / "clips.jsonl", [{"video": "a.mp4", "label": 1}])).recipe
    assert (few.text.tuning, few.train.start_from, few.image) == ("frozen", "starter", None)
    assert many.text.tuning == "full"
    assert clips.channels("video") == ["writing", "speech", "frames", "tone"]
