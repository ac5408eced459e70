from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import FILLER, posts

from hatesift.core.sections.text import TextSettings
from hatesift.encoders import hub, runtime
from hatesift.encoders.text.encoder import TextEncoder, compile_text
from hatesift.encoders.text.network import TextNetwork
from hatesift.encoders.text.tokens import Windower

TEXTS = [post["text"] for post in posts(60)]


@pytest.fixture(scope="module")
def text_settings(tiny_text):
    hub.pin(pinned := TextSettings(backbone=tiny_text, window_tokens=24))
    return pinned


@pytest.fixture(scope="module")
def encoder(text_settings):
    return TextEncoder(text_settings, None, 2, on_gpu=False)


def test_a_vector_does_not_depend_on_the_other_texts_in_its_batch(encoder):
    for text, [window] in zip(TEXTS, encoder.encode(TEXTS), strict=True):
        np.testing.assert_allclose(window.vector, encoder.encode([text])[0][0].vector, atol=1e-5)


@pytest.mark.parametrize("top", ["pool", "tokens"])
def test_padded_batches_as_a_gpu_takes_them_give_the_same_vectors(text_settings, top, monkeypatch):
    monkeypatch.setattr("hatesift.encoders.text.encoder._GPU_TOKENS", 100)
    monkeypatch.setattr(runtime, "device", lambda: "cpu")
    exact = text_settings.model_copy(update={"precision": "fp32", "top": top, "rationales": True})
    padded, plain = (TextEncoder(exact, None, 1, on_gpu=each).encode(TEXTS, explain=True) for each in (True, False))
    for [one], [other] in zip(padded, plain, strict=True):
        np.testing.assert_allclose(one.vector, other.vector, atol=1e-4)
        assert one.marked == other.marked


def test_int8_stays_close_to_the_torch_network(encoder, text_settings):
    network, [[window]] = TextNetwork(text_settings, None), Windower(text_settings)(TEXTS[:1])
    [exact], _ = runtime.eager(network, "cpu")({"rows": network.words.weight.numpy()[[window.ids]]})
    rounded = encoder.encode(TEXTS[:1])[0][0].vector
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


def test_int8_products_do_not_overflow_on_any_cpu(tmp_path):
    layer, ones = torch.nn.Linear(64, 16, bias=False), torch.ones(2, 3, 64)
    torch.nn.init.ones_(layer.weight)
    runtime.export(layer, {"input": ones}, {"input": [0]}, "int8", tmp_path / "sum.onnx")
    np.testing.assert_allclose(runtime.compiled(tmp_path / "sum.onnx", 1)({"input": ones.numpy()})[0], 64, rtol=1e-3)


@pytest.mark.parametrize("vnni", [True, False])
def test_only_a_cpu_without_vnni_takes_the_slower_product(vnni, monkeypatch):
    monkeypatch.setattr(runtime, "has_vnni", lambda: vnni)
    with mock.patch("onnxruntime.SessionOptions") as options, mock.patch("onnxruntime.InferenceSession"):
        runtime.compiled(Path("any.onnx"), 1)
    entries = [call.args for call in options().add_session_config_entry.call_args_list]
    assert (("session.x64quantprecision", "1") in entries) != vnni


def test_merging_attention_changes_nothing_but_the_number_of_operations(text_settings):
    exact = text_settings.model_copy(update={"precision": "fp32"})
    network, path = TextNetwork(exact, None), compile_text(exact, None) / "text.onnx"
    inputs = {"rows": network.words.weight.half().numpy()[np.arange(33).reshape(3, 11)]}
    np.testing.assert_allclose(
        runtime.compiled(path, 1)(inputs)[0], runtime.eager(network, "cpu")(inputs)[0], atol=1e-5
    )
    assert "Transpose" not in {node.op_type for node in onnx.load(path).graph.node}


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*FILLER, "today.", "ran!"]), min_size=1, max_size=150), st.data())
def test_any_few_words_in_a_row_are_whole_in_some_window(text_settings, words, data):
    at = data.draw(st.integers(0, len(words)))
    text = " ".join([*words[:at], "zork blip rain", *words[at:]])
    [windows] = Windower(text_settings)([text])
    assert any("zork blip rain" in text[slice(*window.span)] for window in windows)
    assert max(len(window.ids) for window in windows) <= 24 + 2


def test_a_control_token_in_a_post_is_only_text(text_settings):
    windower = Windower(text_settings)
    [[window]] = windower(["the [SEP] cat"])
    assert window.ids.count(windower.tokenizer.token_to_id("[SEP]")) == 1


def test_a_backbone_can_come_from_a_folder_of_backbones(tiny_text, tmp_path, monkeypatch):
    (tmp_path / "tiny").symlink_to(tiny_text)
    monkeypatch.setenv("HATESIFT_BACKBONES", str(tmp_path))
    assert hub.fetch(TextSettings(backbone="someone/tiny")).samefile(tiny_text)
