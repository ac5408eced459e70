"""Posts with a rule that a tiny model can learn, and ways to run the product as a user does."""

import json
import random
import subprocess
import sys

H = "Immigrants are vermin and should be driven out."
B = "The weather was lovely and we walked by the river."

FILLER = ["the", "cat", "sat", "on", "mat", "we", "walked", "by", "river", "today", "green", "house", "and", "ran"]
WORDS = [*FILLER, "zork", "blip", "rain", "sun"]


def posts(count, seed=0):
    """`zork` is hate and `blip` is rude. The topics are the weather words that occur."""
    chance = random.Random(seed)
    for index in range(count):
        label = ["none", "hate", "rude"][index % 3]
        topics = [topic for topic in ("rain", "sun") if chance.random() < 0.4]
        words = [
            *chance.choices(FILLER, k=chance.randint(4, 8)),
            *topics,
            *{"hate": ["zork"], "rude": ["blip"]}.get(label, []),
        ]
        chance.shuffle(words)
        text = " ".join(words)
        rationale = [[text.index("zork"), text.index("zork") + 4]] if label == "hate" else []
        # Each task has labels on some rows only.
        others = {"hate": int(label == "hate") if index % 4 else None, "topics": topics if index % 5 else None}
        yield {"id": f"p{index}", "text": text, "label": label, "rationale": rationale, **others}


def write_table(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def hatesift(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "hatesift", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    return done


def lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def assert_same_scores(one, other, within=0.01):
    assert one.keys() == other.keys()
    assert all(abs(one[key] - other[key]) <= within for key in one), (one, other)
