import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from hatesift.core.sections.text import NarrowSettings, TextSettings
from hatesift.encoders.text.ethiopic import fold_ethiopic
from hatesift.encoders.text.narrow import narrow, resize
from hatesift.encoders.text.network import TextNetwork
from hatesift.encoders.text.tokens import Windower


@pytest.fixture
def network(tiny_text):
    return TextNetwork(TextSettings(backbone=tiny_text, tuning="full"), None).eval()


def test_narrowing_keeps_more_than_cutting_does_and_is_stored(network, tiny_text, tmp_path):
    torch.manual_seed(0)
    seen, unseen = network.embed(torch.randint(5, 100, (2, 200, 12)))
    wanted, cut = network(unseen)[0], copy.deepcopy(network)
    for layer in cut.backbone.encoder.layer:
        heads = layer.attention.self
        for each in (heads.query, heads.key, heads.value, layer.intermediate.dense):
            resize(each, each.weight[:16], each.bias[:16])
        for each in (layer.attention.output.dense, layer.output.dense):
            resize(each, each.weight[:, :16], each.bias)
    narrow(network.backbone, NarrowSettings(heads=1, units=16), [seen])
    assert sum(map(torch.numel, network.parameters())) == sum(map(torch.numel, cut.parameters()))
    assert (network(unseen)[0] - wanted).norm() < 0.7 * (cut(unseen)[0] - wanted).norm()

    network.unfreeze()
    save_file(network.learned(), tmp_path / "text.safetensors")
    loaded = TextNetwork(TextSettings(backbone=tiny_text), tmp_path / "text.safetensors").eval()
    torch.testing.assert_close(loaded(unseen)[0], network(unseen)[0], atol=0.01, rtol=0)


def test_amharic_spellings_of_one_word_become_one_only_when_asked(tiny_text):
    assert {fold_ethiopic(each) for each in ("ፀሐይ፡፡", "ጸሃይ። ", "ፀኀይ. ")} == {"ጸሀይ. "}
    for ethiopic in (False, True):
        [one], [other] = Windower(TextSettings(backbone=tiny_text, ethiopic=ethiopic))(["ሐ", "ሀ"])
        assert (one.ids == other.ids) == ethiopic


@given(st.text(st.characters(min_codepoint=0x1200, max_codepoint=0x137F) | st.characters()))
def test_folding_keeps_offsets_and_is_done_in_one_go(text):
    folded = fold_ethiopic(text)
    assert (len(folded), fold_ethiopic(folded)) == (len(text), folded)
