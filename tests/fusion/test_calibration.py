import numpy as np
import pytest

from hatesift import InputError
from hatesift.core.sections.policy import PolicySettings
from hatesift.core.tasks import Task, Tasks
from hatesift.fusion.calibration import fit_calibration
from hatesift.fusion.policy import fit_policy

BINARY = Tasks({"hate": Task(kind="binary")})


@pytest.fixture
def drawn():
    """True logits, and labels drawn from them."""
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, 1))
    return logits, (random.random(logits.shape) < 1 / (1 + np.exp(-logits))).astype(float)


def test_overconfident_logits_are_brought_back(drawn):
    logits, targets = drawn
    fitted = fit_calibration(BINARY, 3 * logits + 2, targets).probabilities(BINARY, 3 * logits + 2, [1] * 5000)
    assert np.abs(fitted - BINARY.probabilities(logits)).max() < 0.03


def test_classes_get_a_temperature(drawn):
    logits, targets = drawn
    tasks = Tasks({"label": Task(kind="multiclass", labels=["hate", "none"], harmless=["none"])})
    calibration = fit_calibration(tasks, np.hstack([4 * logits, 0 * logits]), np.hstack([targets, 1 - targets]))
    assert calibration.scale == pytest.approx([0.25, 0.25], abs=0.03)


def test_length_tempers_a_doubtful_window_but_does_not_hide_a_clear_one(drawn):
    doubtful, clear = fit_calibration(BINARY, *drawn).probabilities(BINARY, np.array([[0.5], [5.0]]), [50, 50])[:, 0]
    assert doubtful < 0.5 < 0.9 < clear


def test_thresholds_keep_each_language_within_the_budget():
    random = np.random.default_rng(0)
    harm, languages = (
        np.r_[random.random(1000) * 0.7, random.random(1000), 0.99],
        ["en"] * 1000 + ["am"] * 1000 + ["de"],
    )
    policy = fit_policy(harm, np.zeros(2001), languages, PolicySettings(flag_false_alarms=0.02))
    assert set(policy.thresholds) == {"*", "en", "am"}
    for budget, fitted in {0.02: policy, 0.1: policy.with_budget(PolicySettings(flag_false_alarms=0.1))}.items():
        for language, scores in {"en": harm[:1000], "am": harm[1000:2000]}.items():
            assert budget - 0.005 <= np.mean([fitted.decide(score, language) == "flag" for score in scores]) <= budget


def test_thresholds_can_be_set_by_hand_but_not_crossed():
    policy = fit_policy(np.zeros(5), np.zeros(5), [None] * 5, PolicySettings()).with_thresholds(0.6, 0.8, "pt-BR")
    assert [policy.decide(0.7, language) for language in ("pt", "en")] == ["review", "flag"]
    with pytest.raises(InputError, match="above"):
        policy.with_thresholds(0.9, None, None)
