import pytest
import torch
from made_up import posts, write_table

from hatesift.pipelines.cluster import ray_session
from hatesift.pipelines.recipes import load_job
from hatesift.pipelines.train import train


@pytest.fixture(scope="package")
def ray():
    # Tiny models gain nothing from a second thread, and lose much when Ray's processes have its core.
    torch.set_num_threads(1)
    with ray_session():
        yield


@pytest.fixture(scope="package")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("posts") / "posts.jsonl", posts(600))


@pytest.fixture(scope="package")
def job(ray, tiny_text, table, tmp_path_factory):
    """Makes a job that tunes the tiny text encoder on three kinds of task at once."""
    recipe = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    recipe.write_text(f"""
        tasks: {{label: {{}}, hate: {{}}, topics: {{}}}}
        writing: null
        speech: null
        text: {{backbone: {tiny_text}, tuning: full, rationales: true, window_tokens: 16, dropout: 0}}
        fusion: {{kind: apart, dim: 16}}
        train: {{epochs: 12, patience: 12, threads: 1, learning_rate: 1e-2, backbone_learning_rate: 3e-3}}
    """)
    return lambda *overrides, data=table: load_job(str(recipe), data, overrides)


@pytest.fixture(scope="package")
def trained(job):
    return train(job())
