"""What the recipe's choices of tone features, speech encoder and picture regions give."""

import librosa
import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from media_inputs import RATE, noise, tone

from hatesift import InputError
from hatesift.core.sections.media import AudioBackbone, AudioSettings
from hatesift.encoders.audio.states import SpeechNetwork, SpeechStates
from hatesift.encoders.audio.tone import ToneReader
from hatesift.encoders.image.pixel_network import PixelNetwork, _Dense

WIDTHS = {"mel": 64, "mfcc": 20, "chroma": 12, "energy": 1, "zero_crossings": 1, "contrast": 7}
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def measured(name, samples):
    return ToneReader(AudioSettings(features=[name])).features(samples).astype(np.float32).mean(0)


@settings(max_examples=15)
@given(st.lists(st.sampled_from(list(WIDTHS)), min_size=1, unique=True), st.integers(1, RATE), st.sampled_from([0, 1]))
def test_any_features_of_any_sound_line_up_and_are_finite(names, length, level):
    values = ToneReader(AudioSettings(features=names)).features(level * noise(1)[:length])
    assert values.shape == (max(1, length // 320), sum(WIDTHS[name] for name in names))
    assert np.isfinite(values).all()


def test_each_feature_measures_what_it_is_named_for():
    assert librosa.midi_to_note(measured("chroma", tone(1, 880)).argmax(), octave=False) == "A"
    assert measured("energy", tone(1)) - measured("energy", tone(1) / 10) == pytest.approx(20 / 40, abs=0.01)
    assert measured("zero_crossings", tone(1, 1000)) == pytest.approx(2000 / RATE, abs=0.01)
    assert measured("contrast", tone(1, 1000))[3] > measured("contrast", noise(1))[3] + 0.3


def test_whisper_takes_a_short_clip_and_gives_the_librarys_states_of_a_full_one(tmp_path):
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = hf.WhisperConfig(d_model=8, encoder_layers=2, decoder_layers=0, max_source_positions=50, **heads)
    (whisper := hf.WhisperModel(config).eval()).save_pretrained(tmp_path)
    mels, network = torch.randn(1, 80, 100), SpeechNetwork(tmp_path, None)

    torch.testing.assert_close(network(mels), whisper.encoder(mels).last_hidden_state)
    assert network(mels[..., :20]).shape == (1, 10, 8)
    with pytest.raises(InputError, match="the model has 2"):
        SpeechNetwork(tmp_path, 3)


def test_wav2vec_gives_the_chosen_layers_states_five_times_a_second(tmp_path):
    torch.manual_seed(0)
    convolutions = {"conv_dim": [8], "conv_kernel": [320], "conv_stride": [320], "num_conv_pos_embeddings": 2}
    model = hf.Wav2Vec2Model(hf.Wav2Vec2Config(initializer_range=0.5, **convolutions, **SIZES)).eval()
    for part in (model, extractor := hf.Wav2Vec2FeatureExtractor()):
        part.save_pretrained(tmp_path)
    encoder, sound = SpeechStates(AudioBackbone(backbone=str(tmp_path), layers=1, precision="fp32"), 1), noise(2)

    states = model(**extractor(sound, sampling_rate=RATE, return_tensors="pt"), output_hidden_states=True).hidden_states
    assert encoder.features(sound) == pytest.approx(states[1].view(10, 10, 16).mean(1).detach().numpy(), abs=0.01)
    assert encoder.features(sound[:1]).shape == (1, 16)


@pytest.mark.parametrize("family", ["resnet", "vit"])
def test_regions_are_the_pictures_own_row_by_row(family, tmp_path):
    torch.manual_seed(0)
    if family == "vit":
        model = hf.ViTModel(hf.ViTConfig(**SIZES))
    else:
        model = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1]))
    for part in (model, hf.ViTImageProcessor()):
        part.save_pretrained(tmp_path)
    pictures = torch.zeros(2, 3, 224, 224, dtype=torch.uint8)
    pictures[1, :, :60, -60:] = 255

    plain, marked = PixelNetwork(tmp_path, 3)(pictures)
    assert (plain.shape, (marked - plain).norm(dim=1).argmax()) == ((9, 16), 2)


def test_vggs_dense_layers_give_what_its_convolutions_did():
    convolution, states = torch.nn.Conv2d(4, 6, 7), torch.randn(2, 4, 7, 7)
    torch.testing.assert_close(_Dense(convolution)(states), convolution(states))
