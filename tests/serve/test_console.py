"""Drives each view in Chromium, against the real server."""

import shutil

import pytest
from made_up import B, H
from media_inputs import MARKER, recording, saved, silence, spoken, written
from playwright.sync_api import expect, sync_playwright
from served import KEY

from hatesift.core.post import as_uri

MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
PATIENCE_MS = 120_000  # Only so that a broken run ends.
CAMERA = (640, 360)
WITH_EVIDENCE = """evidence => {
    const parse = Response.prototype.json;
    Response.prototype.json = async function () { return { ...(await parse.call(this)), evidence }; };
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone says the marker, and its camera shows a hateful sign."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed.")
    folder = tmp_path_factory.mktemp("devices")
    (folder / "microphone.wav").write_bytes(recording([*silence(0.3), *spoken(), *silence(1.5)]))
    (folder / "camera.mjpeg").write_bytes(saved(written(H.replace(" and", "\nand"), CAMERA, px=36), "JPEG"))
    switches = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={folder}/microphone.wav",
        f"--use-file-for-fake-video-capture={folder}/camera.mjpeg",
        "--disable-gpu",
        "--disable-quic",
        "--no-proxy-server",
    ]
    expect.set_options(PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=switches)


@pytest.fixture
def visit(browser, server):
    """Opens a view. No page may run a post, break its policy, fail, or ask another host."""
    context, faults = browser.new_context(viewport={"width": 1180, "height": 760}), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda failure: faults.append(failure.error))
    context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    context.on("request", lambda sent: sent.url.removeprefix("blob:").startswith(server.url) or faults.append(sent.url))

    def visit(view, key=KEY):
        page = context.new_page()
        page.goto(f"{server.url}/#{view}")
        page.get_by_role("textbox", name="API key").fill(key)
        page.keyboard.press("Enter")
        return page

    yield visit
    assert [page.evaluate("window.ran") for page in context.pages] == [None] * len(context.pages)
    context.close()
    assert faults == []


def check(page):
    with page.expect_response("**/v1/detect?*") as reply:
        page.get_by_role("button", name="Check").click()
    expect(page.locator("#try-status")).to_contain_text("Decision")
    return reply.value.json()


def test_the_page_is_open_and_everything_else_needs_the_key(visit, server):
    reply = server.http.get("/", headers={"authorization": ""})
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    page = visit("review", "wrong")
    expect(page.get_by_role("alert")).to_have_text("The API key is not valid.")
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_try_marks_words_by_code_point_and_boxes_writing(visit, empty_store):
    page = visit("try")
    text = f"🌻🌻 {MARKUP}\n\n{B}\n{H}"
    page.get_by_role("textbox", name="Text").fill(text)
    page.get_by_label("smallest deletion").check()
    verdict = check(page)

    expect(page.locator(".headline .badge")).to_have_text("Flag")
    assert page.locator("#try-result .words").text_content() == text
    covered = sorted({at for each in verdict["evidence"] for at in range(*each["span"])})
    assert "".join(page.locator("mark").all_text_contents()) == "".join(text[at] for at in covered) != ""
    deleted = [each["text"] for each in verdict["explanation"]["deletion"]["spans"]]
    assert "".join(page.locator("del").all_text_contents()) == "".join(deleted)
    expect(page.get_by_role("heading", name="Shares of the")).to_be_visible()

    page.get_by_role("textbox", name="Text").clear()
    picture = saved(written(H, (1200, 400), at=(600, 300)))
    page.locator("[type=file]").set_input_files({"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": picture})
    left, top, _, _ = check(page)["evidence"][0]["box"]
    expect(page.locator("#try-files bdi")).to_have_text(f"{MARKUP}.png")
    expect(page.locator("#try-result h3").first).to_contain_text(MARKUP)
    box, image = page.locator(".box").first.bounding_box(), page.locator(".stage img").bounding_box()
    shown = [(box[axis] - image[axis]) * 1200 / image["width"] for axis in "xy"]
    assert shown == pytest.approx([left, top], abs=4)

    page.get_by_role("button", name="Should be allowed").click()
    expect(page.locator("#try-result")).to_contain_text("Corrected.")
    assert check(page)["decision"] == "allow"
    expect(page.locator(".headline")).to_contain_text("A moderator has decided this post")


def test_try_records_and_draws_a_heat_map_and_a_timeline(visit):
    page = visit("try")
    page.get_by_role("button", name="Record").click()
    page.wait_for_timeout(3500)
    page.get_by_role("button", name="Stop recording").click()
    expect(page.locator("#try-files")).to_contain_text("Recording")
    page.locator("[type=file]").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": saved(written())})

    # The starter does not look at pixels, and finds nothing wrong with tractors.
    evidence = [
        {"part": 0, "box": [240, 0, 480, 80], "weight": 0.5, "heat": [[0, 1], [0, 0]]},
        {"part": 1, "time_s": [1.0, 2.0], "weight": 0.5},
    ]
    page.evaluate(WITH_EVIDENCE, evidence)
    assert "tractor" in check(page)["parts"][1]["text"].lower()
    opacity = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 2, 2).data].filter((_, at) => at % 4 == 3)"
    assert [each > 0 for each in page.get_by_label("Heat map").evaluate(opacity)] == [False, True, False, False]
    page.locator(".timeline button").click()
    assert page.locator("audio").evaluate("player => player.currentTime") == pytest.approx(1, abs=0.1)


def test_the_chat_room_warns_before_a_hateful_message_is_sent(visit):
    writer, reader = visit("chat"), visit("chat")
    for page in (writer, reader):
        expect(page.locator("#chat-status")).to_have_text("Connected")

    def say(text):
        writer.get_by_role("textbox", name="Message").fill(text)
        writer.keyboard.press("Enter")

    writer.get_by_role("textbox", name="Your name").fill(MARKUP)
    say(H)
    expect(writer.get_by_role("alert")).to_contain_text("It has not been sent.")
    say(f"{B} <script>window.ran = 1</script>")
    expect(reader.locator("#chat-log .words")).to_have_text([f"{B} <script>window.ran = 1</script>"])
    expect(reader.locator("#chat-log bdi")).to_have_text(MARKUP)

    say(H)
    writer.get_by_role("button", name="Send anyway").click()
    expect(reader.locator("#chat-log .line").nth(1)).to_contain_text("Hidden")
    expect(reader.get_by_text("vermin").first).to_be_hidden()


def test_live_hears_the_microphone_and_raises_an_alert_on_the_camera(visit):
    page = visit("live")
    for device, found in (("Microphone", MARKER), ("Camera", "Alert")):
        page.get_by_role("button", name=device).click()
        expect(page.locator("#live-log")).to_contain_text(found, ignore_case=True)
        page.get_by_role("button", name=device, pressed=True).click()
    expect(page.locator("#live-log .flag").first).to_contain_text("vermin")


def test_the_queue_is_worked_by_keyboard_with_media_blurred(visit, server, empty_store):
    posts = [{"id": MARKUP, "text": f"{MARKUP} {H}"}, {"id": "meme", "image": as_uri(saved(written(H, (1200, 400))))}]
    for post in posts:
        server.http.post("/v1/appeals", json={"post": post, "reason": MARKUP}).raise_for_status()
    page = visit("review")
    expect(page.locator("#review-case .words")).to_have_text(f"{MARKUP} {H}")
    expect(page.locator("#review-case mark").first).to_be_visible()

    page.keyboard.press("j")
    picture = page.locator("#review-case img")
    expect(picture).to_have_js_property("naturalWidth", 1200)
    assert "blur" in picture.evaluate("picture => getComputedStyle(picture).filter")
    page.keyboard.press("r")
    expect(picture).to_have_css("filter", "none")
    page.keyboard.press("e")
    expect(page.locator(".box").first).to_be_visible()

    page.get_by_role("textbox", name="Note").press_sequentially("a fake")
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    expect(page.locator("#review-total")).to_have_text("1 waiting")
    page.keyboard.press("a")
    expect(page.locator("#review-case")).to_have_text("Nothing is waiting.")
    decided = server.http.get("/v1/review", params={"state": "decided"}).json()["cases"]
    outcomes = [(*case["post_ids"], case["correction"]["decision"], case["correction"]["note"]) for case in decided]
    assert outcomes == [(MARKUP, "allow", None), ("meme", "flag", "a fake")]
