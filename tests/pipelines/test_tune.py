import json
from unittest import mock

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from in_process import without_ray
from made_up import posts, write_table

from hatesift import Detector, InputError
from hatesift.core.environment import home
from hatesift.core.recipe import Recipe
from hatesift.pipelines import recipes, variants
from hatesift.pipelines.evaluation.scores import Scores, logged_text
from hatesift.pipelines.recipes import load_job, varied
from hatesift.pipelines.tracking import client
from hatesift.pipelines.train import corpus_on_ray
from hatesift.pipelines.training.split import TEST, TRAIN, VALIDATION
from hatesift.pipelines.tune import search, tune
from hatesift.pipelines.tuning import record, runners, trials
from hatesift.pipelines.tuning.latency import shape_of
from hatesift.pipelines.tuning.space import Space


class Local(runners.Runner):
    def close(self):
        pass


@pytest.fixture
def here(monkeypatch):
    """Trials run in this process, and draw no plots."""
    monkeypatch.setattr(trials, "runners_for", lambda recipe, _: [Local(recipe, 1)])
    monkeypatch.setattr(record.Record, "_log_plots", lambda _: [])
    with without_ray():
        yield


@pytest.fixture
def classical(table, tmp_path):
    (tmp_path / "words.yaml").write_text("{classical: {characters: null}, writing: null, speech: null}")
    return lambda *overrides, data=table: load_job(str(tmp_path / "words.yaml"), data, overrides)


def children(run):
    experiment = client().get_run(run.id).info.experiment_id
    return client().search_runs([experiment], f"tags.mlflow.parentRunId = '{run.id}'")


def searched(job):
    with corpus_on_ray(job) as (recipe, corpus):
        return search(recipe, corpus)


def test_a_study_prunes_resumes_and_registers_its_best_trial(job):
    space = (
        "tune.space={train.backbone_learning_rate: {low: 1e-6, high: 5e-3, log: true}, fusion.dim: [8, 16], "
        "text.rationales: [false]}"  # This has features of its own, which Ray Data prepares in mid-study.
    )
    with mock.patch.object(record.Record, "_log_plots", lambda _: []):
        first = searched(job("name=tuned", space, "tune.trials=3", "tune.parallel=1"))
    second = tune(job("name=tuned", space, "tune.trials=10"))

    storage = f"sqlite:///{home() / 'optuna.db'}"
    [name] = [name for name in optuna.get_all_study_names(storage) if name.startswith("tuned")]
    study = optuna.load_study(study_name=name, storage=storage)
    assert len({str(trial.params) for trial in study.trials}) == 10
    assert optuna.trial.TrialState.PRUNED in {trial.state for trial in study.trials}

    assert first.run == second.run
    assert [child.info.status for child in children(second.run)] == ["FINISHED"] * 10
    names = [child.info.run_name for child in children(second.run)]
    assert all("backbone_lr=" in name and "dim=" in name for name in names)
    assert [name.split()[1] for name in names if name.startswith("★")] == [f"#{study.best_trial.number}"]
    best = Detector.load(second.uri).folder.recipe
    assert {
        "train.backbone_learning_rate": best.train.backbone_learning_rate,
        "fusion.dim": best.fusion.dim,
        "text.rationales": best.text.rationales,
    } == study.best_params

    plots = {each.path for each in client().list_artifacts(second.run.id, "plots")}
    assert plots >= {"plots/history.png", "plots/importances.png", "plots/score-by-key.png"}
    assert "fusion.dim" not in client().get_run(second.run.id).data.params
    assert "Macro-F1" in (report := logged_text(second.run.id, "report.html"))
    assert "zork " not in report + logged_text(second.run.id, "metrics.json")


def test_a_bad_combination_fails_alone_and_no_trial_runs_twice(here, classical):
    space = "tune.space={classical.words: [[1, 1], null], classical.characters: [[2, 3], null], train.seed: [1, 2]}"
    studied = searched(classical("name=few", space))
    runs = children(studied.run)
    assert sorted(run.info.status for run in runs) == ["FAILED"] * 2 + ["FINISHED"] * 6
    assert len({run.info.run_name.partition("words=")[2] for run in runs}) == 8
    assert all("at least one" in run.data.tags["mlflow.note.content"] for run in runs if run.info.status == "FAILED")
    first, *others = [Scores.logged(run.info.run_id) for run in runs if run.info.status == "FINISHED"]
    assert all(first.pairs_with(other) for other in others)

    with pytest.raises(InputError, match=r"Every trial failed.*Cannot fit"):
        searched(classical("tune.space={classical.parameters.C: [-1, -2]}"))


def test_a_trial_gains_nothing_from_the_weights_of_its_tasks_or_its_own_way_to_choose(here, classical):
    space = "tune.space={train.choose_by: [auroc, loss], tasks.hate.weight: [0, 5]}"
    studied = searched(classical("tasks={label: {}, hate: {}}", space))
    assert len({round(run.data.metrics["best_score"], 6) for run in children(studied.run)}) == 1


@pytest.mark.parametrize(("blank", "logs"), [(0, 1), (5, 2)])
def test_a_study_logs_its_scores_again_only_to_pair_with_its_trials(here, classical, tmp_path, blank, logs):
    rows = list(posts(90)) + [{"text": "", "label": "none", "split": "validation"}] * blank
    job = classical("name=once", "tune.trials=1", data=write_table(tmp_path / "some-blank.jsonl", rows))
    with mock.patch.object(Scores, "log", autospec=True, side_effect=Scores.log) as log:
        run = tune(job).run
    assert [call.args[1].id for call in log.call_args_list].count(run.id) == logs
    assert Scores.logged(run.id).pairs_with(Scores.logged(children(run)[0].info.run_id))


def test_a_latency_budget_chooses_from_the_pareto_front(here, classical, monkeypatch):
    def timed(stopwatch, recipe, *rest):
        assert measure(stopwatch, recipe, *rest) > 0
        timings.append(recipe.classical.most_terms)
        return recipe.classical.most_terms / 10

    measure, timings = trials.latency_ms, []
    monkeypatch.setattr(trials, "latency_ms", timed)
    space = "tune.space={classical.most_terms: [3, 500], classical.parameters.C: [1, 5]}"
    assert searched(classical(space, "tune.latency=true")).recipe.classical.most_terms == 500
    hurried = searched(classical(space, "tune.max_latency_ms=1"))
    assert hurried.recipe.classical.most_terms == 3
    assert len(children(hurried.run)) == 4
    assert sorted(timings) == [3, 500]
    assert "Pareto front" in client().get_run(hurried.run.id).data.tags["mlflow.note.content"]
    with pytest.raises(InputError, match=r"the fastest takes 0\.3"):
        searched(classical(space, "tune.max_latency_ms=0.1"))


def test_variants_hold_out_the_same_posts_and_are_prepared_once(here, classical, table, tmp_path):
    rows = list(posts(600))
    more = write_table(tmp_path / "more.jsonl", [*rows, *({**row, "text": f"{row['text']} x"} for row in rows[:50])])
    with corpus_on_ray(classical()) as (recipe, corpus):
        made = variants.Variants(recipe, corpus, None)
    with mock.patch.object(variants, "prepared_on_ray", wraps=variants.prepared_on_ray) as prepare:
        for seed in (1, 2):
            changes = {"data": [{"path": table}, {"path": more}], "train.seed": seed}
            _, wider = made.settled(varied(recipe, changes, "test"))
    assert prepare.call_count == 1
    own, added = np.split(np.concatenate(wider.sides), [600])
    assert np.array_equal(own, np.concatenate(corpus.sides))
    assert not np.isin(added, [VALIDATION, TEST]).any()
    assert np.array_equal(added == TRAIN, [*(own == TRAIN), *[True] * 50])
    assert wider.fingerprint != corpus.fingerprint
    for changes in ({"data.0.path": more}, {"tasks": {"hate": {}}}):
        with pytest.raises(InputError, match="All variants are scored on"):
            made.settled(varied(recipe, changes, "test"))


@pytest.mark.parametrize(
    ("name", "space", "cause"),
    [
        ("harmeme", "{fusion.dropot: [0.1]}", "Did you mean 'dropout'"),
        ("harmeme", "{fusion.heads: [4, 7], fusion.dim: [64, 96]}", "multiple of heads"),
        ("harmeme", "{fusion.heads: [4, 12], fusion.dim: [64, 96], image: [{grid: 2}, null]}", None),
        ("harmeme", "{fusion.dropout: {low: 0.0, high: 0.5, log: true}}", "above 0"),
        ("harmeme", "{fusion.dim: []}", "needs choices"),
        ("harmeme", "{train.test_share: [0.1, 0.2]}", "same posts"),
        ("harmeme", "{policy.flag_false_alarms: [0.1]}", "no bearing"),
        ("harmeme", "{}", "is empty"),
        ("vote", "null", "vote cannot be tuned"),
    ],
)
def test_a_space_is_checked_before_any_work(name, space, cause, monkeypatch):
    monkeypatch.setattr(recipes.hub, "pin", lambda settings: None)
    vote = ["vote.members=[{}, {fusion.dim: 64}]"] * (name == "vote")
    recipe = load_job("harmeme", None, [f"tune.space={space}", *vote]).recipe
    if cause is None:
        Space(recipe).check()
        return
    with pytest.raises(InputError, match=cause):
        Space(recipe).check()


def test_the_default_space_suits_the_kind_of_model():
    def keys(**values):
        return set(Space(Recipe(**values)).choices)

    assert keys(classical={"estimator": "sgd", "characters": None}) == {"classical.parameters.alpha", "classical.words"}
    assert keys(image={}) - keys() == {"fusion.modality_dropout"}
    assert keys(text={"tuning": "full"}) - keys() == {"train.backbone_learning_rate"}


def test_only_what_changes_the_work_on_a_post_is_timed_again():
    assert shape_of(Recipe(train={"learning_rate": 0.1}, fusion={"dropout": 0.5})) == shape_of(Recipe())
    assert len({shape_of(each) for each in (Recipe(), Recipe(fusion={"dim": 8}), Recipe(writing=None))}) == 3


values = st.recursive(
    st.none() | st.integers(2, 9) | st.text("ab/", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=2),
    max_leaves=4,
)


@given(st.lists(values, min_size=1, max_size=4))
def test_every_choice_comes_back_from_optuna_as_it_was(choices):
    space = Space(Recipe(tune={"space": {"classical": choices}}))
    stored = json.loads(json.dumps(space.distributions["classical"].choices))
    found = [space.changes({"classical": param})["classical"] for param in stored]
    assert all(each in found for each in choices)
    assert space.size == len(found)
    assert all(space.describe({"classical": param}).startswith("classical=") for param in stored)
