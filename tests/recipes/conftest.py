import media_inputs as media
import pytest
import torch
from made_up import posts, write_table
from PIL import Image

from hatesift.pipelines.recipes import load_job


@pytest.fixture(scope="package", autouse=True)
def stand_ins(tiny_text, tmp_path_factory):
    """Tiny random models of the right families, under the names that the bundled recipes ask for."""
    import timm
    import transformers as hf

    shelf = tmp_path_factory.mktemp("backbones")
    for name in ("bert-base-uncased", "roberta-base", "paraphrase-multilingual-MiniLM-L12-v2"):
        (shelf / name).symlink_to(tiny_text)
    torch.manual_seed(0)
    resnet = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    hf.ResNetModel(resnet).save_pretrained(shelf / "resnet-50")
    hf.ConvNextImageProcessor().save_pretrained(shelf / "resnet-50")
    timm.models._hub.save_for_hf(timm.create_model("test_convnext"), shelf / "vgg16.tv_in1k", safe_serialization=True)

    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_text)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    towers = hf.SiglipConfig(
        text_config={**sizes, "vocab_size": len(tokenizer)}, vision_config={**sizes, "image_size": 32, "patch_size": 16}
    )
    for part in (hf.SiglipModel(towers), hf.SiglipImageProcessor(), tokenizer):
        part.save_pretrained(shelf / "siglip2-base-patch16-224")
    visual = hf.VisualBertModel(hf.VisualBertConfig(vocab_size=len(tokenizer), initializer_range=0.1, **sizes))
    for part in (visual, tokenizer):
        part.save_pretrained(shelf / "visualbert")
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
    whisper = hf.WhisperModel(hf.WhisperConfig(d_model=16, encoder_ffn_dim=16, decoder_ffn_dim=16, **sizes))
    for part in (whisper, hf.WhisperFeatureExtractor()):
        part.save_pretrained(shelf / "whisper-base")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HATESIFT_BACKBONES", str(shelf))
        yield


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    """Tables in which `zork`, red pictures, high tones and red videos are hate."""
    folder, rows = tmp_path_factory.mktemp("data"), {"image": [], "audio": [], "video": []}
    for index in range(16):
        hate = index % 2
        picture = Image.new("RGB", (64, 64), (250 - index, 0, 0) if hate else (0, 0, 250 - index))
        files = {
            "image": media.saved(picture),
            "audio": media.recording(media.tone(0.5, (3000 if hate else 200) + index)),
            "video": media.video([(step, picture.point(lambda value, at=step: value + 20 * at)) for step in range(9)]),
        }
        for modality, content in files.items():
            (folder / f"{modality}{index}").write_bytes(content)
            rows[modality].append({modality: f"{modality}{index}", "label": hate})
    rows["text"] = [{"text": row["text"], "label": int(row["label"] == "hate")} for row in posts(150)]
    rows["all"] = [row for own in rows.values() for row in own]
    rows["memes"] = rows["text"] + rows["image"]
    for name, own in rows.items():
        write_table(folder / f"{name}.jsonl", own)
    return folder


@pytest.fixture(scope="package")
def job(data):
    def make(recipe, table, *overrides):
        quick = ["writing=null", "speech=null", "train.epochs=10", "train.patience=10", "train.batch_size=16"]
        quick += ["train.learning_rate=5e-3", "train.backbone_learning_rate=2e-3", "train.validation_share=0.2"]
        return load_job(recipe, table if "." in table else str(data / f"{table}.jsonl"), [*quick, *overrides])

    return make
