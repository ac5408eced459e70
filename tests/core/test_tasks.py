import numpy as np
import pytest

from hatesift import InputError
from hatesift.core.post import as_post
from hatesift.core.tasks import Task, Tasks, clean_label


def settled(*labels, **given):
    return Task(**given).settled("label", [clean_label(label) for label in labels])


@pytest.mark.parametrize("labels", [(0, 1), ("0", "1"), (True, False), ("TRUE", " false"), (0.0, 1.0, 0.25)])
def test_yes_or_no_labels_have_one_score(labels):
    assert settled(*labels).keys("label") == ["label"]


def test_other_labels_have_a_score_each_however_they_are_spelled():
    task = settled("Hate", "hate ", "NONE", None, "")
    assert task.keys("label") == ["label/hate", "label/none"]
    assert task.harmless == ["none"]


@pytest.mark.parametrize(
    ("labels", "harmless"),
    [
        (["hatespeech", "offensive", "normal"], ["normal"]),
        (["hateful", "non-hateful"], ["non-hateful"]),
        (["not harmful", "somewhat harmful", "very harmful"], ["not harmful"]),
        (["toxic", "friendly"], ["friendly"]),
        (["yes", "no"], ["no"]),
    ],
)
def test_harmless_labels_are_known_by_their_usual_names(labels, harmless):
    assert settled(*labels).harmless == harmless


def test_classes_of_unknown_meaning_cannot_decide():
    assert not Tasks({"label": settled(0, 1, 2)}).can_decide
    assert Tasks({"label": settled(0, 1, 2, harmless=[2])}).can_decide


def test_a_missing_label_is_never_a_no():
    tasks = Tasks({"a": settled(0, 1), "b": settled("x", "y"), "c": settled(["p"], ["q"])})
    assert np.isnan(tasks.targets({"a": "", "b": None})).all()
    assert tasks.targets({"a": 0, "b": "Y", "c": []}).tolist() == [0, 0, 1, 0, 0]


def test_a_mistyped_label_is_answered_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'hate'"):
        settled("hate", "none").target("label", "haet")


def test_a_mistyped_field_is_not_an_empty_post():
    with pytest.raises(InputError, match="txet") as error:
        as_post({"txet": "secret words"})
    assert "secret" not in str(error.value)
