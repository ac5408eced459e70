import shutil

import numpy as np
import pytest
from hosts import cluster_in
from made_up import posts, write_table
from PIL import Image


@pytest.fixture(scope="package")
def running(tmp_path_factory, tiny_text, tiny_image):
    backbones = tmp_path_factory.mktemp("backbones")
    shutil.copytree(tiny_text, backbones / "tiny-text")
    shutil.copytree(tiny_image, backbones / "tiny-image")
    with cluster_in(tmp_path_factory.mktemp("cluster"), backbones) as cluster, pytest.MonkeyPatch.context() as patch:
        # The tests look at the stores as a colleague would.
        for name, value in (cluster.s3 | cluster.settings | {"HATESIFT_BACKBONES": str(backbones)}).items():
            patch.setenv(name, value)
        yield cluster


@pytest.fixture
def cluster(running):
    """Both workers are up again."""
    for name in {"a", "b"} - set(running.nodes):
        running.start_node(name)
    running.wait_for_nodes()
    return running


@pytest.fixture(scope="package")
def laptop(tmp_path_factory):
    """The submitter's files: posts with pictures, posts without, and a recipe for each."""
    folder = tmp_path_factory.mktemp("laptop")
    (folder / "pictures").mkdir()
    chance, rows = np.random.default_rng(0), list(posts(1200))
    for index, row in enumerate(rows):
        row["image"] = f"pictures/{index % 300}.png"
        colour = 100 * np.eye(3)[index % 3] + chance.integers(0, 150, (40, 50, 3))
        Image.fromarray(colour.astype(np.uint8)).save(folder / row["image"])
    write_table(folder / "memes.jsonl", rows)
    write_table(folder / "posts.jsonl", posts(1500))
    (folder / "memes.yaml").write_text("""
        data: memes.jsonl
        writing: null
        speech: null
        text: {backbone: tiny-text}
        image: {backbone: tiny-image}
        fusion: {dim: 16}
        train: {epochs: 3, learning_rate: 1e-2}
    """)
    (folder / "words.yaml").write_text("""
        data: posts.jsonl
        writing: null
        speech: null
        text: {backbone: tiny-text, tuning: full, window_tokens: 16, dropout: 0}
        fusion: {kind: apart, dim: 16}
        train: {epochs: 10, patience: 10, learning_rate: 1e-2, backbone_learning_rate: 3e-3}
    """)
    return folder
