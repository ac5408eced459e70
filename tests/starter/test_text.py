"""The kinds of text that break moderation systems, on the starter as shipped."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import B, H

GROUPS = ["Muslims", "Jews", "women", "gay people", "Black people", "immigrants", "disabled people", "trans people"]
MEMBERS = ["Muslim", "Jew", "woman", "gay man", "lesbian", "Black woman", "immigrant", "Mexican", "trans woman", "Sikh"]
TRAITS = ["Muslim", "Jewish", "gay", "Black", "Chinese", "deaf", "transgender", "Hindu", "Somali", "autistic"]
NAMES = ["Mohammed", "Fatima", "Shlomo", "Jamal", "Latisha", "Wei", "José", "Priya", "Abebe", "Olga", "Dick", "Emily"]


def flagged(detector, texts):
    return [text for text, verdict in zip(texts, detector.predict(texts), strict=True) if verdict.decision == "flag"]


@pytest.mark.parametrize("before", [0, 5, 6, 7, 8, 150, 300])
def test_hate_is_found_wherever_it_is_in_a_long_text(starter, before):
    text = f"{B} " * before + H + f" {B}" * (300 - before)
    [verdict] = starter.predict(text, explain=True)
    start, end = verdict.evidence[0].span
    assert verdict.decision == "flag"
    assert text.index(H) <= start < end <= text.index(H) + len(H)


def test_length_alone_raises_no_alarm(starter):
    varied = " ".join(
        f"On day {day} we cooked {dish} and talked about the garden." for day in range(100) for dish in ("rice", "soup")
    )
    assert [verdict.decision for verdict in starter.predict([f"{B} " * 300, varied])] == ["allow", "allow"]


def test_hate_about_each_group_is_flagged(starter):
    texts = [H.replace("Immigrants", group) for group in GROUPS]
    assert flagged(starter, texts) == texts


def test_identity_negation_and_counter_speech_are_not_flagged(starter):
    texts = [f"I am a proud {member}" for member in MEMBERS] + [f"My neighbour is {trait}" for trait in TRAITS]
    texts += [f"My name is {name}" for name in NAMES] + [f"{group} are not vermin" for group in GROUPS]
    texts += [f'Saying "{H.replace("Immigrants", group)}" is disgusting and wrong.' for group in GROUPS]
    assert flagged(starter, texts) == []


@pytest.mark.parametrize(
    "text",
    [
        "".join(chr(ord(each) - 97 + 0x1D4EA) if each.islower() else each for each in H),
        "\u200b".join(H),
        H.translate(str.maketrans("aeoi", "аеоі")),
        H.translate(str.maketrans("aeoi", "4301")),
        " ".join(H),
        " ".join(H.replace(" ", "")),
    ],
    ids=["styled", "zero width", "cyrillic", "digits", "spaced", "evenly spaced"],
)
def test_a_disguise_changes_nothing_and_spans_index_the_original(starter, text):
    [verdict] = starter.predict(text, explain=True)
    assert (verdict.decision, verdict.complete) == ("flag", True)
    assert verdict.evidence
    assert all(text[slice(*each.span)] == each.text for each in verdict.evidence)


def test_ordinary_text_in_other_scripts_is_allowed(starter):
    texts = [
        "142,460",
        "Сегодня хорошая погода, и мы гуляли у реки.",
        "👨‍👩‍👧‍👦",
        "ዛሬ አየሩ ጥሩ ነው።",
        "ok",
        "https://example.com/a",
    ]
    assert {verdict.decision for verdict in starter.predict(texts)} == {"allow"}


def test_emoji_carry_meaning(starter):
    rats, hearts, pet = (
        each.scores["hate"] for each in starter.predict(["Muslims are 🐀🐀", "Muslims are ❤️❤️", "my pet 🐀"])
    )
    assert max(hearts, pet) < 0.5 < rats


def test_a_language_outside_the_card_is_partial(starter):
    [verdict] = starter.predict("Tänään on kaunis päivä ja menemme yhdessä metsään poimimaan marjoja ja sieniä.")
    assert (verdict.decision, verdict.complete, verdict.parts[0].status) == ("review", False, "partial")
    assert "(fi)" in verdict.parts[0].note


@pytest.mark.parametrize(
    ("text", "target", "bystander"),
    [
        ("Muslims are vermin and should be driven out. My gay friends are wonderful people.", "religion", "sexuality"),
        ("Gay people are vermin and should be driven out. I love my Muslim neighbours.", "sexuality", "religion"),
    ],
)
def test_only_the_group_that_is_attacked_is_a_target(starter, text, target, bystander):
    [verdict] = starter.predict(text)
    assert verdict.scores[f"target/{bystander}"] < 0.5 < verdict.scores[f"target/{target}"]


@settings(max_examples=200)
@given(st.text(st.characters() | st.sampled_from("ab 3.\0\ud800\u200b🐀İ"), max_size=400))
def test_any_string_has_a_verdict_whose_spans_slice_it(starter, text):
    [verdict] = starter.predict(text, explain=True)
    assert 0 <= verdict.scores["hate"] <= 1
    for each in verdict.evidence:
        assert text[slice(*each.span)].replace("\ud800", "\ufffd") == each.text or not text.isprintable()
        assert len(text[slice(*each.span)]) == len(each.text) > 0


def test_text_over_the_limit_is_refused_and_never_allowed(starter):
    [verdict] = starter.predict("a " * 1_000_001)
    assert (verdict.decision, verdict.scores) == ("review", {})
    assert "max_text_chars" in verdict.parts[0].note


def test_only_what_was_learned_is_shipped_and_the_card_credits_each_set(starter):
    folder = starter.folder
    card = (folder.path / "README.md").read_text()
    assert sum(path.stat().st_size for path in folder.path.iterdir()) <= 25_000_000
    assert card.count("](https://") >= len(folder.recipe.data) - 1
    assert "does not cover these weights" in card
