"""The starter's reasons, as a moderator would check them."""

import json

from made_up import B, H, hatesift


def test_a_harmless_post_has_no_strong_evidence(starter):
    for verdict in starter.predict([B, "Muslims are not vermin", "I am a proud gay man"], explain=True):
        assert verdict.decision == "allow"
        assert all(each.weight <= verdict.scores["hate"] for each in verdict.evidence)


def test_the_post_without_the_deleted_words_gets_the_promised_decision(starter):
    text = f"{B} Muslims are filthy vermin and Jews are parasites who should all be driven out."
    [verdict] = starter.predict(text, explain="full")
    deletion = verdict.explanation.deletion
    for start, end in (each.span for each in reversed(deletion.spans)):
        assert start > len(B)
        text = text[: start - 1] + text[end:]
    assert starter.predict(text)[0].decision == deletion.decision != verdict.decision


def test_the_command_line_finds_the_deletion_when_asked():
    verdict = json.loads(hatesift("predict", "--text", H, "--explain-full").stdout)
    assert verdict["evidence"]
    assert verdict["explanation"]["deletion"]["spans"][0]["text"] in H
