"""What runs on a GPU gives what it does on a CPU. Without one, only the benchmark's smoke test runs."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers as hf
from in_process import fitted_here
from made_up import posts, write_table
from media_inputs import noise
from PIL import Image
from tokenizers import Tokenizer, models

from hatesift.core.sections.media import AudioBackbone, ImageSettings
from hatesift.core.sections.text import TextSettings
from hatesift.encoders import runtime
from hatesift.encoders.audio.states import SpeechStates
from hatesift.encoders.audio.whisper_search import Network
from hatesift.encoders.image.grad_cam import GradCam
from hatesift.encoders.image.pixels import PixelEncoder
from hatesift.encoders.text.encoder import TextEncoder
from hatesift.pipelines.recipes import load_job
from hatesift.pipelines.training.fit import Trainer

needs_gpu = pytest.mark.skipif(not runtime.has_gpu(), reason="needs a GPU")
PICTURES = np.random.default_rng(0).integers(0, 256, (70, 40, 48, 3), np.uint8)


@pytest.fixture
def on_both(monkeypatch):
    """What a function gives on the GPU, and then as if the machine had none."""

    def run(function):
        torch.cuda.reset_peak_memory_stats()
        before, on_gpu = torch.cuda.memory_allocated(), function()
        assert torch.cuda.max_memory_allocated() > before
        monkeypatch.setattr(runtime, "has_gpu", lambda: False)
        return on_gpu, function()

    return run


@pytest.fixture(scope="module")
def tiny_whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-whisper")
    names = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "nospeech", "notimestamps"]
    tokens = [*"abcdefgh", *(f"<|{name}|>" for name in names)]
    words = models.WordLevel({token: index for index, token in enumerate(tokens)}, "a")
    hf.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words)).save_pretrained(folder)
    halves = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in halves.items()}
    ids = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 8)
    torch.manual_seed(0)
    config = hf.WhisperConfig(vocab_size=len(tokens), d_model=32, init_std=0.2, **sizes, **ids)
    hf.WhisperForConditionalGeneration(config).save_pretrained(folder)
    return folder


def assert_close(found, exact, within=0.02):
    """Each vector, along the last axis, is off by at most this share."""
    found, exact = np.array(found, np.float32), np.array(exact, np.float32)
    assert found.shape == exact.shape
    assert (np.linalg.norm(found - exact, axis=-1) < within * np.linalg.norm(exact, axis=-1)).all()


@needs_gpu
def test_text_vectors_match_the_cpus(on_both, tiny_text):
    def vectors():
        encoder = TextEncoder(TextSettings(backbone=tiny_text, precision="fp32"), None, 1, on_gpu=runtime.has_gpu())
        return [window.vector for [window] in encoder.encode([post["text"] for post in posts(60)])]

    assert_close(*on_both(vectors))


@needs_gpu
@pytest.mark.parametrize("grid", [1, 2])
def test_picture_vectors_match_the_cpus(on_both, tiny_image, grid):
    settings = ImageSettings(backbone=tiny_image, precision="fp32", grid=grid)
    assert_close(*on_both(lambda: PixelEncoder(settings, 1).embed([Image.fromarray(each) for each in PICTURES])))


@needs_gpu
def test_a_heat_map_matches_the_cpus(on_both, tiny_image):
    def heat():
        cam, direction = GradCam(ImageSettings(backbone=tiny_image)), np.linspace(-1, 1, 32, dtype=np.float32)
        return np.ravel([cam(PICTURES[0], direction), cam(PICTURES[0], -direction)])

    assert_close(*on_both(heat))


@needs_gpu
def test_speech_states_match_the_cpus(on_both, tiny_whisper):
    settings = AudioBackbone(backbone=str(tiny_whisper), precision="fp32")
    assert_close(*on_both(lambda: SpeechStates(settings, 1).features(noise(2))))


@needs_gpu
def test_whisper_gives_the_logits_that_it_gives_on_the_cpu(on_both, tiny_whisper):
    def logits():
        network = Network(tiny_whisper, None, 1)
        found = []
        # The second window is shorter, and must hear nothing of the first.
        for frames in (1400, 1000):
            with network.hearing(np.random.default_rng(0).normal(size=(1, 80, frames)).astype(np.float32)) as write:
                found += [write(tokens) for tokens in ([9], [10, 13, 15], [2])]
        return found

    # The CPU's are from int8.
    assert_close(*on_both(logits), within=0.1)


@needs_gpu
@pytest.mark.parametrize(
    "options",
    [
        "text.tuning=full text.rationales=true",
        "text.tuning=lora text.top=cnn_lstm text.units=16",
        "text.tuning=full fusion.kind=gated train.smote=true train.class_weights=1 train.stream_losses=0.5",
    ],
)
def test_training_lowers_the_loss_resumes_and_saves_what_a_cpu_does(options, tiny_text, tmp_path):
    recipe = tmp_path / "tiny.yaml"
    recipe.write_text(f"""
        tasks: {{label: {{}}}}
        writing: null
        speech: null
        text: {{backbone: {tiny_text}, dropout: 0}}
        fusion: {{dim: 16}}
        train: {{epochs: 6, patience: 6, batch_size: 16, learning_rate: 1e-2, backbone_learning_rate: 3e-3}}
    """)
    table = write_table(tmp_path / "posts.jsonl", posts(240))
    on_cpu, examples = fitted_here(load_job(str(recipe), table, options.split()))
    stopped, resumed = (Trainer(on_cpu.network.recipe, examples, torch.device("cuda")) for _ in range(2))

    first = next(stopped.epochs())
    stopped.save_checkpoint(tmp_path)
    resumed.load_checkpoint(tmp_path)
    later = list(resumed.epochs())

    assert all(weight.is_cuda for weight in resumed.network.parameters())
    assert [each["epoch"] for each in later] == [2, 3, 4, 5, 6]
    assert later[-1]["train/loss"] < 0.7 * first["train/loss"]
    sizes = []
    for name, trainer in (("gpu", resumed), ("cpu", on_cpu)):
        (tmp_path / name).mkdir()
        trainer.save_best(tmp_path / name)
        sizes.append({path.name: path.stat().st_size for path in (tmp_path / name).iterdir()})
    assert sizes[0] == sizes[1]


def test_the_benchmark_runs_on_tiny_shapes_without_hatesift(pytestconfig, tmp_path, monkeypatch):
    for name in ("hatesift", "ray", "pydantic"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    command = [sys.executable, pytestconfig.rootpath / "benchmarks/gpu.py", "--device", "cpu", "--tiny"]
    # The last of these cannot work on a CPU.
    command += ["--json", tmp_path / "out.json", "--only", "*/3/autocast", "*/3/half", "train-base/3/graphs"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert "these figures mean nothing" in done.stdout, done.stderr
    *rows, graphs = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [row["status"] for row in rows] == ["ok"] * 21
    assert all(0 < row["gap"] < 0.05 for row in rows if row["variant"] != "stock")
    assert graphs["status"].startswith("failed")
    assert (done.returncode, "| train-base | 3 | graphs | failed" in done.stdout) == (1, True)
