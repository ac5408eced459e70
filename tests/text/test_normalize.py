import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatesift.encoders.text.normalize import normalize

PLAIN = "they are vermin and should go"
DISGUISES = {
    "capitals": PLAIN.upper(),
    "bold": "".join(chr(ord(each) - 97 + 0x1D41A) if each != " " else each for each in PLAIN),
    "full width": "".join(chr(ord(each) + 0xFEE0) if each != " " else "\u3000" for each in PLAIN),
    "small capitals": "ᴛʜᴇʏ ᴀʀᴇ ᴠᴇʀᴍɪɴ ᴀɴᴅ ꜱʜᴏᴜʟᴅ ɢᴏ",
    "squared": "".join(chr(ord(each) - 97 + 0x1F170) if each != " " else each for each in PLAIN),
    "zero width": "\u200b".join(PLAIN),
    "joiners": "\u200d".join(PLAIN),
    "struck through": "".join(f"{each}\u0336" for each in PLAIN),
    "cyrillic": PLAIN.translate(str.maketrans("aeiosyh", "аеіоѕуһ")),
    "digits": "7h3y 4r3 v3rm1n 4nd 5h0uld g0",
    "stretched": "they are verrrrmin and shoooould go",
    "one word spaced": "they are v e r m i n and should go",
    "dotted": "they are v.e.r.m.i.n and should go",
    "all spaced": " ".join(PLAIN.replace(" ", "")),
    "spaced with wider gaps": " ".join(PLAIN),
}


@pytest.mark.parametrize("kind", DISGUISES)
def test_a_disguise_is_undone_and_its_place_remembered(kind):
    disguised = DISGUISES[kind]
    clean = normalize(disguised)
    assert clean.text.split() == PLAIN.split()
    at = clean.text.index("vermin")
    start, end = clean.original((at, at + 6))
    assert normalize(disguised[start:end]).text.strip() == "vermin"


@pytest.mark.parametrize(
    "text",
    [
        "142,460 people paid $5 on the 3rd at 10am",
        "covid19, mp3, ps4 and h1n1 in the 1990s",
        "сосна растёт у реки, а я еду на море",
        "ο ήλιος και το νερό",
        "می\u200cخواهم به خانه بروم",
        "ሰላም ነው። እንዴት ናችሁ?",
        "नमस्ते दुनिया",
        "¿qué tal, señor? ça va",
    ],
)
def test_ordinary_text_is_unharmed(text):
    assert normalize(text).text == text


def test_emoji_keep_their_meaning():
    assert normalize("🐀🐀 ❤️ 👨‍👩‍👧").text.split() == ["rat", "rat", "red", "heart", "family", "man", "woman", "girl"]


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("a b3 İﬁ🐀\u200b\u0336о.")), st.data())
def test_any_span_maps_into_the_original_in_order(text, data):
    clean = normalize(text)
    low, middle, high = sorted(data.draw(st.integers(0, len(clean.text))) for _ in range(3))
    inner, outer = clean.original((low, middle)), clean.original((low, high))
    assert 0 <= inner[0] <= inner[1] <= outer[1] <= len(text)
