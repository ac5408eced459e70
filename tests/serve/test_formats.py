"""Other services' own clients, changed only in their address."""

import json
import subprocess
import sys
from pathlib import Path

import media_inputs as media
import openai
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from made_up import B, H
from served import KEY

from hatesift.core.post import as_uri

SWAHILI = "Habari za asubuhi, leo tunakwenda sokoni kununua matunda na mboga kwa ajili ya chakula cha jioni."


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def moderations(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, _strict_response_validation=True).moderations


@pytest.fixture
def comments(server):
    address = f"{server.url}/$discovery/rest?version=v1alpha1"
    options = {"discoveryServiceUrl": address, "static_discovery": False, "cache_discovery": False}
    with discovery.build("commentanalyzer", "v1alpha1", developerKey=KEY, **options) as api:
        yield api.comments()


def analysis(text, *attributes, **more):
    return {"comment": {"text": text}, "requestedAttributes": {name: {} for name in attributes}, **more}


def test_openai_results_say_what_was_not_assessed(moderations):
    hateful, fine = moderations.create(input=[H, B]).results
    assert (hateful.flagged, hateful.categories.hate, fine.flagged) == (True, True, False)
    assert (hateful.category_applied_input_types.hate, hateful.category_applied_input_types.sexual) == (["text"], [])


def test_openai_hate_covers_words_in_an_image_and_an_unread_one_is_an_error(moderations):
    def parts(image):
        return [{"type": "text", "text": B}, {"type": "image_url", "image_url": {"url": as_uri(image)}}]

    [result] = moderations.create(input=parts(media.saved(media.written(H, (1000, 120))))).results
    assert result.categories.hate
    for unread in (parts(b"not a picture"), SWAHILI):
        with pytest.raises(openai.BadRequestError, match="could not be checked"):
            moderations.create(input=unread)


def test_openai_refuses_a_wrong_key_in_its_own_way(server):
    with pytest.raises(
        openai.AuthenticationError,
    ) as error:
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="guess").moderations.create(input=B)
    assert error.value.code == "invalid_api_key"


def test_perspective_scores_sentences_at_utf16_offsets(comments):
    text = f"😀 {B} {H}"
    reply = comments.analyze(
        body=analysis(text, "TOXICITY", "IDENTITY_ATTACK@6", spanAnnotations=True, clientToken="t")
    ).execute()
    first, second = reply["attributeScores"]["IDENTITY_ATTACK@6"]["spanScores"]
    assert (second["begin"], second["end"]) == (text.index(H) + 1, len(text) + 1)
    assert first["score"]["value"] < 0.5 < second["score"]["value"]
    assert reply["attributeScores"]["TOXICITY"]["summaryScore"]["value"] > 0.5
    assert (reply["clientToken"], reply["languages"]) == ("t", ["en"])


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (analysis("", "TOXICITY"), "COMMENT_EMPTY"),
        (analysis("é" * 10_241, "TOXICITY"), "COMMENT_TOO_LONG"),
        (analysis(B), "NO_REQUESTED_ATTRIBUTES"),
        (analysis(B, "NONSENSE"), "INVALID_REQUEST"),
        (analysis(B, "FLIRTATION"), "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        (analysis(SWAHILI, "TOXICITY"), "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
    ],
)
def test_perspective_errors_have_the_types_that_clients_branch_on(comments, body, kind):
    with pytest.raises(HttpError) as error:
        comments.analyze(body=body).execute()
    assert json.loads(error.value.content)["error"]["details"][0]["errorType"] == kind


def test_perspective_drops_what_is_not_scored_when_asked_and_applies_thresholds(comments):
    body = analysis(B, "SPAM", dropUnsupportedAttributes=True)
    body["requestedAttributes"]["THREAT"] = {"scoreThreshold": 0.9}
    assert comments.analyze(body=body).execute()["attributeScores"] == {"THREAT": {}}


def test_perspective_takes_suggestions_and_the_loose_json_of_its_samples(server, comments):
    suggestion = {
        "comment": {"text": B},
        "attributeScores": {"TOXICITY": {"summaryScore": {"value": 0}}},
        "clientToken": "c",
    }
    assert comments.suggestscore(body=suggestion).execute()["clientToken"] == "c"
    loose = '{comment: {text: "hello"}, requested_attributes: {TOXICITY: {}}}'
    assert "TOXICITY" in server.http.post("/v1alpha1/comments:analyze", content=loose).json()["attributeScores"]
    wrong = server.http.post("/v1alpha1/comments:analyze?key=guess", content=loose, headers={"authorization": ""})
    assert (wrong.status_code, wrong.json()["error"]["details"][0]["reason"]) == (400, "API_KEY_INVALID")


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed", "0"]
    command += ["-H", f"Authorization: Bearer {KEY}", "--max-examples", "25", "--phases", "examples,coverage,fuzzing"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--suppress-health-check", "all"]
    command += ["--request-timeout", "180"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
