import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import httpx
import media_inputs as media
import pytest
from made_up import B, H, assert_same_scores, hatesift
from served import until
from web import web_server

from hatesift.core.post import as_uri


def meme(text=H):
    return media.saved(media.written(text, (1000, 120)))


def error_of(response, status):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error["request_id"] == response.headers["x-request-id"]
    return error


def test_a_post_has_the_detectors_scores_whatever_is_in_its_batch(server, starter):
    texts = [f"{B} " * index + H[: 10 + index] for index in range(40)]
    with ThreadPoolExecutor(20) as pool:
        singly = [each.json() for each in pool.map(lambda text: server.detect({"text": text}), texts)]
    posts = [{"id": index, "text": text} for index, text in enumerate(texts)]
    together = server.http.post("/v1/detect/batch?explain=true", json={"posts": posts}).json()["verdicts"]
    assert [verdict["id"] for verdict in together] == list(range(40))
    for text, one, other in zip(texts, singly, together, strict=True):
        assert_same_scores(one["scores"], starter.predict(text)[0].scores)
        assert_same_scores(one["scores"], other["scores"])


def test_media_encoders_start_on_demand_and_take_uploads(server):
    verdict = server.http.post(
        "/v1/detect?explain=true", data={"id": "007", "text": B}, files={"image": ("<b>.png", meme())}
    ).json()
    assert (verdict["id"], verdict["decision"], verdict["parts"][1]["read"]) == ("007", "flag", ["writing"])
    assert verdict["evidence"][0]["box"]
    assert len(server.replicas("image")) == 1


def test_a_text_and_an_image_too_large_for_a_direct_call_are_judged(server):
    text = " ".join(f"Report number {index} says that the river rose." for index in range(1500))
    image = media.saved(media.written(H, (2000, 800)), "BMP")
    assert len(image) > 4 * 2**20
    verdict = server.detect({"text": text, "image": as_uri(image)}).json()
    assert (verdict["decision"], verdict["complete"]) == ("flag", True)


def test_a_repeat_is_answered_from_the_cache_under_its_own_id(server):
    def hits():
        return float(server.http.get("/metrics").text.split("\nhatesift_cache_hits_total ")[1].split()[0])

    first, before = server.detect({"id": 1, "text": "said twice"}).json(), hits()
    assert server.detect({"id": "b", "text": "said twice"}).json() == first | {"id": "b"}
    assert hits() == before + 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"text": ', "not JSON"),
        (b"\xff\xfe", "UTF-8"),
        (b"[" * 100_000, "nested"),
        (b'{"txet": "secret"}', "txet"),
        (b'{"text": 5}', "text"),
        (b'{"image": "pictures/secret.png"}', "opens no paths"),
        (b'{"image": "http://secret.invalid/a.png"}', "allow-list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_with_its_cause_and_not_quoted(server, body, cause):
    message = error_of(server.http.post("/v1/detect", content=body), 400)["message"]
    assert cause in message
    assert "secret" not in message


def test_a_bad_post_in_a_batch_costs_only_itself(server, tmp_path):
    (tmp_path / "a.png").write_bytes(meme())
    posts = [{"text": H}, {"id": "x", "image": str(tmp_path / "a.png")}, 5, {"text": B}]
    verdicts = server.http.post("/v1/detect/batch", json={"posts": posts}).json()["verdicts"]
    assert [verdict["decision"] for verdict in verdicts] == ["flag", "review", "review", "allow"]
    assert (verdicts[1]["id"], verdicts[1]["scores"]) == ("x", {})


def test_every_refusal_has_one_shape(server):
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        assert error_of(stranger.post("/v1/detect", json={}), 401)["code"] == "no_key"
        assert error_of(stranger.get("/metrics", headers={"x-api-key": "guess"}), 401)["code"] == "wrong_key"
        assert [stranger.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3
        assert "https://" not in stranger.get("/docs").text
    assert error_of(server.http.get("/nowhere", headers={"x-request-id": "mine-1"}), 404)["request_id"] == "mine-1"
    error_of(server.http.get("/v1/detect"), 405)
    error_of(server.http.post("/v1/detect/batch", json={"posts": [{}] * 1001}), 413)


def test_a_body_over_the_limit_is_refused_before_it_is_sent(server):
    url = httpx.URL(server.url)
    head = f"POST /v1/detect HTTP/1.1\r\nhost: x\r\nauthorization: {server.http.headers['authorization']}\r\n"
    with socket.create_connection((url.host, url.port), 60) as connection:
        connection.sendall(f"{head}content-length: 99999999999\r\n\r\n{{".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_full_queue_answers_429_and_chat_goes_on(server):
    def send(index):
        return server.detect({"image": [as_uri(meme(f"picture {index} {each}")) for each in range(4)]})

    with ThreadPoolExecutor(12) as pool:
        pending = pool.map(send, range(12))
        assert server.detect({"text": "chat goes on"}).status_code == 200
        answers = list(pending)
    assert {answer.status_code for answer in answers} == {200, 429}
    assert all(answer.headers["retry-after"] for answer in answers if answer.status_code == 429)
    assert send(99).status_code == 200


def test_long_media_is_submitted_then_polled_until_it_expires(server):
    clip = media.video(media.slides(H, size=(1000, 120)))
    accepted = server.http.post("/v1/jobs", files={"video": clip})
    assert (accepted.status_code, accepted.json()["status"]) == (202, "running")
    verdict = until(lambda: server.http.get(accepted.headers["location"]).json()["verdict"])
    assert verdict["decision"] == "flag"
    until(lambda: server.http.get(accepted.headers["location"]).status_code == 404)


def test_a_url_is_fetched_only_while_each_redirect_stays_on_the_allow_list(server):
    def redirect(to):
        def answer(handler):
            handler.send_response(302)
            handler.send_header("Location", to)
            handler.end_headers()

        return [answer]

    with web_server() as site:
        unlisted = site.url.replace("127.0.0.1", "localhost")
        site.answers = {"/a": [meme()], "/near": redirect("/a"), "/away": redirect(f"{unlisted}/private")}
        assert server.detect({"image": f"{site.url}/near"}).json()["decision"] == "flag"
        led_away = server.detect({"image": f"{site.url}/away"}).json()
        assert (led_away["decision"], "allow-list" in led_away["parts"][0]["note"]) == ("review", True)
        assert "/private" not in site.asked


def test_the_model_and_the_metrics_describe_the_service(server):
    server.http.post("/v1/detect/batch", json={"posts": [{"text": f"{B} {index}"} for index in range(150)]})
    model, metrics = server.http.get("/v1/model").json(), server.http.get("/metrics").text
    assert "hate" in model["scores"]
    assert f'hatesift_model{{model="{model["model"]}"}} 1' in metrics
    assert float(metrics.split("\nhatesift_score_drift ")[1].split()[0]) > 0.25

    dashboard = json.loads(files("hatesift.serve").joinpath("grafana.json").read_text())
    queries = " ".join(target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
    assert all(name in metrics for name in re.findall(r"hatesift_\w+", queries))


def test_a_busy_port_or_an_open_host_without_a_key_is_refused_at_once(server):
    assert "Cannot listen" in hatesift("serve", "--port", httpx.URL(server.url).port, status=2).stderr
    assert "needs an API key" in hatesift("serve", "--host", "0.0.0.0", status=2).stderr
