import asyncio

from gateway import gateway
from made_up import B, H


def test_nothing_is_kept_unless_the_store_is_on(tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_HOME", str(tmp_path))

    async def check():
        async with gateway() as (_, http):
            suggestion = {"comment": {"text": H}, "attributeScores": {"TOXICITY": {"summaryScore": {"value": 0}}}}
            assert (await http.post("/v1alpha1/comments:suggestscore", json=suggestion)).is_success
            refusal = await http.post("/v1/feedback", json={"post": {"text": H}, "decision": "allow"})
            assert refusal.status_code == 404 and "review.store=true" in refusal.text

    asyncio.run(check())
    assert list(tmp_path.iterdir()) == []


def test_do_not_store_is_honoured_and_a_keyless_store_answers_only_as_localhost(tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_HOME", str(tmp_path))

    async def check():
        async with gateway(review={"store": True, "queue": ["allow", "review", "flag"]}) as (_, http):
            for text, secret in ((H, True), (f"{B} {B}", False)):
                body = {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}, "spanAnnotations": True}
                assert (await http.post("/v1alpha1/comments:analyze", json=body | {"doNotStore": secret})).is_success
            assert [case["post"]["text"] for case in (await http.get("/v1/review")).json()["cases"]] == [f"{B} {B}"]
            assert (await http.get("/v1/review", headers={"host": "elsewhere.test"})).status_code == 401

    asyncio.run(check())
