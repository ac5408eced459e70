import pytest
from made_up import B, H
from media_inputs import saved, written
from postgres import PASSWORD

from hatesift.core.post import as_uri

pytestmark = pytest.mark.usefixtures("empty_store")
# Damaged media always sends a post to review, whatever the model.
DAMAGED = as_uri(b"<script>not a picture</script>")


def waiting(server, **params):
    return server.http.get("/v1/review", params=params).json()["cases"]


def test_a_correction_overrules_the_cache_in_every_format_until_it_is_deleted(server):
    assert server.detect({"text": H}).json()["decision"] == "flag"
    case = server.http.post("/v1/feedback", json={"post": {"id": "007", "text": H}, "decision": "allow"}).json()
    assert (case["state"], case["labels"]) == ("decided", {"label": 0, "hate": 0})

    posts = [{"text": text} for text in (H, f"{H.upper()}!!", f"{H} All of them.")]
    repeat, copy, other, bad = server.http.post("/v1/detect/batch", json={"posts": [*posts, 7]}).json()["verdicts"]
    assert repeat["correction"] == {"case": case["id"], "match": "repeat", "model_decision": "flag"}
    assert (repeat["decision"], copy["decision"], copy["correction"]["match"]) == ("allow", "allow", "near_copy")
    assert (other["decision"], "correction" in other, bad["complete"]) == ("flag", False, False)
    assert not server.http.post("/v1/moderations", json={"input": H}).json()["results"][0]["flagged"]

    assert server.http.delete("/v1/review", params={"post_id": "007"}).json() == {"deleted": 1}
    assert server.detect({"text": H}).json()["decision"] == "flag"
    assert server.http.get(f"/v1/review/{case['id']}").status_code == 404


def test_a_correction_holds_for_a_recompressed_meme_but_not_for_other_words(server):
    def meme(text, *format):
        return {"image": as_uri(saved(written(text, size=(640, 160)), *format))}

    server.http.post("/v1/feedback", json={"post": meme("purple tractor 14"), "decision": "flag"}).raise_for_status()
    copy, other = (server.detect(meme(text, "JPEG")).json() for text in ("purple tractor 14", "purple tractor 11"))
    assert (copy["decision"], copy["correction"]["match"]) == ("flag", "near_copy")
    assert "correction" not in other


def test_only_posts_for_review_are_queued_and_an_appeal_goes_first(server):
    server.detect({"id": 1, "text": B})
    server.detect({"id": 2, "text": "secret", "image": DAMAGED}, store=False)
    server.detect({"id": 3, "text": B, "image": DAMAGED})
    server.http.post("/v1/appeals", json={"post": {"id": 4, "text": H}, "reason": "A quotation."})
    appeal, queued = waiting(server)
    assert (appeal["post_ids"], appeal["appeal"], queued["post_ids"]) == ([4], "A quotation.", [3])

    media = server.http.get(f"/v1/review/{queued['id']}/media/0")
    assert (as_uri(media.content), media.headers["content-type"]) == (DAMAGED, "application/octet-stream")
    assert server.http.get(media.url, headers={"authorization": ""}).status_code == 401

    server.http.post("/v1/feedback", json={"case": appeal["id"], "decision": "flag", "moderator": "a"})
    assert [case["id"] for case in waiting(server)] == [queued["id"]]
    assert waiting(server, state="all", post_id="4")[0]["correction"]["decision"] == "flag"


def test_a_suggestion_in_perspectives_format_is_kept_and_changes_no_verdict(server):
    suggestion = {"comment": {"text": H}, "attributeScores": {"IDENTITY_ATTACK": {"summaryScore": {"value": 0}}}}
    server.http.post("/v1alpha1/comments:suggestscore", json=suggestion).raise_for_status()

    [case] = waiting(server)
    assert (case["suggested"], case["labels"]) == ({"IDENTITY_ATTACK": 0}, {"label": 0, "hate": 0})
    assert server.detect({"text": H}).json()["decision"] == "flag"


def test_bad_feedback_is_refused_with_its_cause(server):
    for body, status, cause in [
        ({"decision": "flag"}, 400, "either `post` or `case`"),
        ({"post": {"id": "p1"}, "decision": "flag"}, 400, "no text and no media"),
        ({"post": {"text": B}, "decision": "remove"}, 400, "decision"),
        ({"post": {"image": "a.png"}, "decision": "flag"}, 400, "opens no paths"),
        ({"post": {"text": B}, "decision": "flag", "labels": {"hat": 1}}, 400, "Did you mean 'hate'"),
        ({"case": "0" * 32, "decision": "flag"}, 404, "no such case"),
    ]:
        refusal = server.http.post("/v1/feedback", json=body)
        assert (refusal.status_code, cause in refusal.json()["error"]["message"]) == (status, True), refusal.text
    assert "limit" in server.http.get("/v1/review?limit=-1").json()["error"]["message"]
    assert waiting(server, state="all") == []


def test_the_password_of_the_store_is_in_no_log_and_no_command_line(server):
    assert [log for log in server.logs() if PASSWORD.encode() in log.read_bytes()] == []
    assert not any(PASSWORD in " ".join(each.cmdline()) for each in server.process.children())
