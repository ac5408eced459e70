"""Explanations over HTTP are the detector's."""

import media_inputs as media
import pytest
from made_up import B, H


@pytest.mark.parametrize("explain", [False, True, "full"])
def test_a_verdict_holds_as_much_as_was_asked_for(server, starter, explain):
    verdict = server.detect({"text": H}, explain=explain).json()
    [expected] = starter.predict(H, explain=explain)
    assert [each["text"] for each in verdict["evidence"]] == [each.text for each in expected.evidence]
    assert ("explanation" in verdict, "deletion" in verdict.get("explanation", {})) == (
        bool(explain),
        explain == "full",
    )
    if explain == "full":
        found, deletion = verdict["explanation"]["deletion"], expected.explanation.deletion
        assert [each["text"] for each in found["spans"]] == [each.text for each in deletion.spans]
        assert found["decision"] == deletion.decision != verdict["decision"]


def test_words_to_delete_from_a_picture_come_with_their_box(server):
    verdict = server.http.post(
        "/v1/detect?explain=full", data={"text": B}, files={"image": media.saved(media.written(H, (1000, 120)))}
    ).json()
    spans = verdict["explanation"]["deletion"]["spans"]
    assert spans
    for each in spans:
        assert each["box"] and verdict["parts"][1]["text"][slice(*each["span"])] == each["text"]
