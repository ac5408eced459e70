import os
import string

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items, config):
    """Each folder's tests stay in one process, since they share its Ray or its server."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.relative_to(config.rootpath).parts[1]))


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory, pytestconfig):
    """Tests never touch the user's state. Compiled backbones are kept from one run to the next."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(
                (
                    "MLFLOW_TRACKING",
                    "MLFLOW_EXPERIMENT",
                    "RAY_ADDRESS",
                    "HATESIFT_API",
                    "HATESIFT_STORAGE",
                    "HATESIFT_OPTUNA",
                )
            ):
                patch.delenv(name)
        patch.setenv("HATESIFT_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv(
            "HATESIFT_COMPILED", os.environ.get("HATESIFT_COMPILED") or str(pytestconfig.cache.mkdir("compiled"))
        )
        yield


@pytest.fixture(scope="session")
def tiny_text(tmp_path_factory):
    """A random two-layer BERT that knows the words of `made_up` and spells the rest."""
    import torch
    from made_up import WORDS
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("tiny-text")
    letters = [*string.ascii_lowercase, *string.digits, *".,!?", "ሀ", "ለ"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{each}" for each in letters), *WORDS]
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(tokens), initializer_range=0.1, **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_image(tmp_path_factory):
    import torch
    from transformers import SiglipImageProcessor, SiglipVisionConfig, SiglipVisionModel

    folder = tmp_path_factory.mktemp("tiny-image")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    SiglipVisionModel(SiglipVisionConfig(image_size=32, patch_size=16, **sizes)).save_pretrained(folder)
    SiglipImageProcessor().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def starter():
    from hatesift import Detector

    with Detector.load() as detector:
        yield detector
