"""Evidence points at what tiny models were taught is hate: `zork` and red pictures."""

import asyncio
import csv
import json
import pickle
from itertools import permutations
from types import SimpleNamespace
from unittest import mock

import media_inputs as media
import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import trained_here
from made_up import FILLER
from PIL import Image

from hatesift import Detector
from hatesift.core.post import as_post
from hatesift.core.reading import Line, Part, Passage
from hatesift.core.sections.media import ImageSettings
from hatesift.core.sections.training import VoteSettings
from hatesift.encoders.image.grad_cam import GradCam
from hatesift.encoders.image.heat import hottest_box
from hatesift.encoders.image.pixels import squeezed
from hatesift.fusion.calibration import Calibration
from hatesift.fusion.classical.model import ClassicalModel
from hatesift.fusion.decide import Header
from hatesift.fusion.explain.edits import whole_passages, without_words, words_in
from hatesift.fusion.explain.explainer import Explainer
from hatesift.fusion.explain.shares import shapley
from hatesift.fusion.folder import MEMBERS
from hatesift.fusion.locate import Pinned
from hatesift.fusion.neural import NeuralModel
from hatesift.fusion.read import plan
from hatesift.pipelines.data.output import write_verdicts

HATE, FINE = "the cat, zork sat on mat", "we walked by the river today"
RED, BLUE = (245, 0, 0), (0, 0, 245)


def picture(corner=BLUE, size=(300, 200)):
    """Blue, but for its top right quarter."""
    image = Image.new("RGB", size, BLUE)
    image.paste(corner, (size[0] // 2, 0, size[0], size[1] // 2))
    return image


MEME = {"text": FINE, "image": media.saved(picture(RED))}


@pytest.fixture(scope="module")
def fused(job):
    small = ["text.vectors.dim=16", "text.top=pool", "fusion={kind: attention, dim: 16, layers: 1}"]
    with Detector(trained_here(job("bilstm", "memes", "image.backbone=resnet-50", *small)), 1) as detector:
        yield detector


@pytest.fixture(scope="module")
def classical(job):
    return Detector(trained_here(job("classical", "text", "classical={characters: null, words: [1, 1]}")), 1)


@pytest.fixture(scope="module")
def vote(classical, fused, tmp_path_factory):
    """Put together from those two, which spares more training."""
    folder = fused.folder.copy_to(tmp_path_factory.mktemp("vote"))
    for index, member in enumerate((classical, fused)):
        member.folder.copy_to(folder.path / MEMBERS / str(index))
    folder.recipe.vote, folder.manifest.calibration = VoteSettings(members=[{}, {}]), Calibration(scale=[1], shift=[0])
    folder.list_weights()
    folder.save_manifest()
    with Detector.load(folder.path, threads=1) as detector:
        yield detector


@pytest.mark.parametrize("kind", ["fused", "classical", "vote"])
def test_every_kind_of_model_names_the_word_and_deleting_it_changes_the_decision(request, kind):
    detector = request.getfixturevalue(kind)
    plain, hateful, fine = detector.predict(HATE) + detector.predict([HATE, FINE], explain="full")
    assert (plain.scores, plain.decision) == (hateful.scores, "flag")
    assert "explanation" not in plain.model_dump_json()
    assert (hateful.evidence[0].text, hateful.evidence[0].span) == ("zork", (9, 13))
    deletion, [without] = hateful.explanation.deletion, detector.predict(HATE.replace(" zork", ""), explain=True)
    assert ([each.text for each in deletion.spans], deletion.proven) == (["zork"], True)
    assert (deletion.decision, deletion.harm) == (without.decision, without.explanation.harm)
    assert fine.decision == "allow"
    assert all(each.weight <= fine.explanation.harm and each.text != FINE for each in fine.evidence)


def test_a_deletion_takes_every_word_that_would_do_alone(classical):
    [verdict] = classical.predict("zork sat on the zork zork mat", explain="full")
    assert [each.span for each in verdict.explanation.deletion.spans] == [(0, 4), (16, 25)]
    assert verdict.explanation.deletion.proven


def test_words_in_media_come_with_their_box_and_time(vote):
    lines = [Line((0, 8), (0, 0, 9, 9), (0, 1)), Line((9, len(HATE)), (1, 2, 3, 4), (40, 42))]
    video = Part("video", passages=[Passage("writing", FINE), Passage("speech", HATE, lines)])
    [verdict] = vote.judge([(Header(None, None), [video])], explain="full")
    for found in (verdict.evidence[0], *verdict.explanation.deletion.spans):
        assert (video.text[slice(*found.span)], found.box, found.time_s) == ("zork", (1, 2, 3, 4), (40, 42))


@pytest.mark.parametrize("padding", [" ".join(np.random.default_rng(0).choice(FILLER, 8000)), "." * 40_000], ids=len)
def test_a_long_text_is_read_only_a_few_times_over(classical, padding):
    text = f"{padding} {HATE} zork {padding}"
    with mock.patch.object(ClassicalModel, "logits", autospec=True, side_effect=ClassicalModel.logits) as logits:
        [verdict] = classical.predict(text, explain="full")
    assert sum(len(each[0].text) for call in logits.call_args_list for each in call.args[1]) < 20 * len(text)
    assert "zork" in verdict.evidence[0].text


def test_a_search_that_is_cut_short_says_so(classical):
    [verdict] = classical.predict("zork sat on mat. " * 3000, explain="full")
    assert (verdict.decision, verdict.explanation.deletion) == ("flag", None)
    assert "limit" in verdict.explanation.note


def test_one_stream_has_the_whole_share_at_no_cost(classical, fused):
    explainer = Explainer(NeuralModel(fused.folder, 1))
    with mock.patch.object(NeuralModel, "fuse", autospec=True, side_effect=NeuralModel.fuse) as fuse:
        [verdict] = explainer.verdicts([Header(None, None)], [fused.read(as_post(HATE))], True)
    [words] = verdict.explanation.modalities
    assert (fuse.call_count, words.share, words.attention) == (1, verdict.scores["label"], 1)
    assert classical.predict(HATE, explain=True)[0].explanation.modalities[0].attention is None


def test_shares_are_those_of_judging_each_modality_alone_and_only_the_guilty_one_is_evidence(fused):
    for text, colour, guilty in ((HATE, BLUE, 0), (FINE, RED, 1)):
        image = media.saved(Image.new("RGB", (64, 64), colour))
        both, *alone = fused.predict([{"text": text, "image": image}, text, {"image": image}], explain=True)
        harm, shares = both.explanation.harm, both.explanation.modalities
        assert [each.modality for each in shares] == ["words", "pixels"]
        for share, own, other in zip(shares, alone, alone[::-1], strict=True):
            expected = (own.explanation.harm + harm - other.explanation.harm) / 2
            assert share.share == pytest.approx(expected, abs=1e-3)
        assert sum(each.attention for each in shares) == pytest.approx(1, abs=1e-3)
        assert {each.part for each in both.evidence} == {guilty}


@pytest.mark.parametrize(("kind", "stored"), [("fused", media.turned_by_exif), ("vote", media.saved)])
def test_the_heat_is_where_the_red_is_as_the_picture_is_displayed(request, kind, stored):
    [verdict] = request.getfixturevalue(kind).predict({"image": stored(picture(RED, (3000, 2000)))}, explain=True)
    [found] = verdict.evidence
    assert np.max(found.heat) == 1 and max(np.shape(found.heat)) <= 16
    assert found.box == pytest.approx((1500, 0, 3000, 1000), abs=400)


def test_an_animation_has_heat_on_the_frame_at_fault(fused):
    frames = [picture(), Image.new("RGB", (300, 200), RED), picture()]
    gif = media.saved(frames[0], "GIF", save_all=True, append_images=frames[1:], duration=700)
    [found, *_] = fused.predict({"image": gif}, explain=True)[0].evidence
    assert found.time_s == (0.7, 1.4) and found.heat


def test_a_picture_that_has_gone_costs_only_its_heat_map(fused, tmp_path):
    picture(RED).save(path := tmp_path / "meme.png")
    reading = fused.read(as_post({"image": str(path)}))
    path.unlink()
    [verdict] = fused.judge([(Header(None, None), reading)], explain=True)
    assert verdict.complete and verdict.evidence[0].heat is None
    assert "could not be read" in verdict.explanation.note


@pytest.mark.parametrize(
    ("backbone", "grid"), [("SiglipVision", 1), ("ViT", 1), ("vgg16.tv_in1k", 1), ("resnet-50", 2)]
)
def test_grad_cam_finds_what_moves_the_vector_of_any_backbone(backbone, grid, tmp_path):
    if backbone in ("SiglipVision", "ViT"):
        torch.manual_seed(0)
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
        model = getattr(hf, f"{backbone}Model")(getattr(hf, f"{backbone}Config")(image_size=32, patch_size=8, **sizes))
        for part in (model, hf.ViTImageProcessor()):
            part.save_pretrained(backbone := str(tmp_path))
    cam = GradCam(ImageSettings(backbone=backbone, grid=grid))
    pixels = torch.tensor(np.array([squeezed(picture(each), cam._network.size) for each in (RED, BLUE)]))
    red, blue = cam._network(pixels.permute(0, 3, 1, 2)).detach().numpy()
    heat = cam(np.asarray(picture(RED)), red - blue)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert heat.max() > 0 and row < len(heat) / 2 <= column + 0.5


def test_the_box_is_around_the_region_with_the_most_heat():
    heat = np.array([[1, 0, 0, 0], [0, 0, 0.2, 0], [0, 0, 0.8, 0.8], [0, 0, 0, 0.6]])
    assert hottest_box(heat, (400, 40)) == (200, 20, 400, 40)


def through_the_pipeline(folder, posts, broken=None):
    """The gateway's own steps, over the deployments' own classes, with all that passes between them copied."""
    from ray.exceptions import RayError

    from hatesift.serve import pipeline, replicas

    class Handle(SimpleNamespace):
        def options(self, **_):
            return self

        def __getattr__(self, method):
            return Handle(call=getattr(self.call, method))

        async def remote(self, *arguments):
            if broken and getattr(self.call, "__name__", None) == broken:
                raise RayError
            return pickle.loads(pickle.dumps(await self.call(*pickle.loads(pickle.dumps(arguments)))))

    class Unbatched(pipeline.Pipeline):
        async def _batched(self, chat):
            """Serve's batching works only inside a deployment."""
            return (await pipeline.Pipeline._batched.__wrapped__(self, [chat]))[0]

    async def handle(kind, *arguments):
        await (made := kind.__new__(kind)).__init__(model, *arguments)
        return Handle(call=made)

    async def judge():
        stages = {"text": await handle(replicas.TextReplica, 1), "fusion": await handle(replicas.FusionReplica)}
        with mock.patch("os.nice"), mock.patch.object(replicas.MediaReplica, "warm"):
            stages["image"] = await handle(replicas.MediaReplica, 1, "image")
        planned = [(Header(None, None), plan(as_post(post), folder.recipe)) for post in posts]
        steps = Unbatched(stages, mock.Mock(), 600)
        return await steps.judge(model, planned, "full", asyncio.get_running_loop().time() + 600)

    model = Pinned.of(str(folder.path))
    return asyncio.run(judge())


@pytest.mark.parametrize("kind", ["fused", "classical"])
def test_the_replicas_explain_as_the_detector_does(request, kind):
    detector, posts = request.getfixturevalue(kind), [HATE, "", {"image": MEME["image"]}, MEME | {"text": HATE}]
    assert through_the_pipeline(detector.folder, posts) == detector.predict(posts, explain="full")


def test_a_stage_that_fails_while_explaining_leaves_the_verdict(fused):
    [verdict] = through_the_pipeline(fused.folder, [HATE], broken="look_closer")
    assert (verdict.decision, verdict.complete, verdict.evidence[0].text) == ("flag", True, HATE)
    assert "text stage" in verdict.explanation.note


def test_a_table_has_an_explanation_column_only_when_asked(classical, tmp_path):
    lines = [verdict.model_dump_json() for verdict in classical.predict(["", HATE], explain="full")]
    for explained in (False, True):
        write_verdicts(lines, str(out := tmp_path / "verdicts.csv"), ["label"], explained=explained)
        empty, hateful = csv.DictReader(out.read_text().splitlines())
        assert ("explanation" in hateful) == explained
    assert (empty["explanation"], json.loads(hateful["explanation"])) == ("", json.loads(lines[1])["explanation"])


@settings(max_examples=25)
@given(st.integers(1, 4), st.integers(0, 1000))
def test_a_shapley_value_is_the_mean_gain_over_all_orders(count, seed):
    players, chance, worths = "abcd"[:count], np.random.default_rng(seed), {frozenset(): 0.0}

    def worth(group):
        return worths.setdefault(frozenset(group), chance.random())

    found = shapley(players, worth(players), lambda groups: np.array([worth(each) for each in groups]))
    for player in players:
        before = [order[: order.index(player)] for order in permutations(players)]
        assert found[player] == pytest.approx(np.mean([worth((*each, player)) - worth(each) for each in before]))


@settings(max_examples=50)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "it's", "好", "🐀", "ሀለ"]), st.sampled_from([" ", "\n", ", "]), st.booleans())
    )
)
def test_deleting_words_leaves_the_others_with_their_times(pieces):
    text, lines = "", []
    for at, (word, gap, _) in enumerate(pieces):
        lines.append(Line((len(text), len(text) + len(word)), time_s=(at, at)))
        text += word + gap
    reading = [Part("audio", passages=[Passage("speech", text, lines)])]
    words = words_in(reading, whole_passages(reading))
    [part] = without_words(reading, [word for word, (*_, gone) in zip(words, pieces, strict=True) if gone])
    left = [(each.text[slice(*line.span)], line.time_s[0]) for each in part.passages for line in each.lines]
    assert left == [(word, at) for at, (word, _, gone) in enumerate(pieces) if not gone]
    assert reading[0].text == text
