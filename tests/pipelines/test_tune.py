import optuna

from hatesift import Detector
from hatesift.core.environment import home
from hatesift.pipelines.tracking import client
from hatesift.pipelines.tune import tune


def test_a_study_prunes_resumes_and_registers_its_best_trial(job):
    space = "tune.space={train.backbone_learning_rate: {low: 1e-6, high: 5e-3, log: true}, fusion.dim: [8, 16]}"
    first = tune(job("name=tuned", space, "tune.trials=3"))
    second = tune(job("name=tuned", space, "tune.trials=10"))

    storage = f"sqlite:///{home() / 'optuna.db'}"
    [name] = [name for name in optuna.get_all_study_names(storage) if name.startswith("tuned")]
    study = optuna.load_study(study_name=name, storage=storage)
    assert len({str(trial.params) for trial in study.trials}) == 10
    assert optuna.trial.TrialState.PRUNED in {trial.state for trial in study.trials}

    assert first.run == second.run
    experiment = client().get_run(second.run.id).info.experiment_id
    children = client().search_runs([experiment], f"tags.mlflow.parentRunId = '{second.run.id}'")
    assert [child.info.status for child in children] == ["FINISHED"] * 10
    best = Detector.load(second.uri).folder.recipe
    assert {
        "train.backbone_learning_rate": best.train.backbone_learning_rate,
        "fusion.dim": best.fusion.dim,
    } == study.best_params
