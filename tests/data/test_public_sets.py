"""Each set is made up here, in its publisher's format, and fetched from a server on this machine."""

import hashlib
import io
import json
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hatesift.commands.data import app
from hatesift.core.errors import HatesiftError, InputError
from hatesift.core.sections.training import DataSource
from hatesift.pipelines.data.download import get_set
from hatesift.pipelines.data.origins import ORIGINS
from hatesift.pipelines.data.public_sets import PUBLIC_SETS
from hatesift.pipelines.data.sources import labelled_rows
from hatesift.pipelines.data.tables import read_rows

HATEXPLAIN = {
    "p1": {
        "post_tokens": ["the", "purple", "tractor", "is", "late"],
        "annotators": [
            {"label": "hatespeech", "target": ["Hindu", "Women"]},
            {"label": "hatespeech", "target": ["Hindu"]},
            {"label": "offensive", "target": ["None"]},
        ],
        "rationales": [[0, 1, 0, 0, 0], [0, 0, 1, 0, 1]],
    }
}
TWEETEVAL = {"*/mapping.txt": "0\tfirst\n1\tsecond", "*_text.txt": "hello \n", "*_labels.txt": "1\n"}
# For each set: the content of the files that match each pattern, and what its first row must hold.
MADE_UP = {
    "hatexplain": (
        {"dataset.json": json.dumps(HATEXPLAIN), "post_id*": '{"val": ["p1"]}'},
        {"label": "hatespeech", "hate": 2 / 3, "offensive": 1, "target": ["religion"], "group": ["Hindu"]}
        | {"rationale": [[4, 18], [22, 26]], "split": "validation"},
    ),
    "dynahate": ({"*.csv": ",acl.id,text,label,split\n1,acl1,hello,nothate,dev\n"}, {"label": 0, "id": "acl1"}),
    "hatemoji": (
        {"*.csv": "entry_id,text,type,target,label_gold\n0,hello,threateninglanguage,\"['muswom', 'wc']\",1\n"},
        {"label": 1, "threat": 1, "target": ["religion", "gender"]},
    ),
    "davidson": (
        {"*.csv": ",count,hate_speech,offensive_language,neither,class,tweet\n0,4,1,2,1,1,a &amp; b\n"},
        {"label": "offensive", "hate": 0.25, "offensive": 0.75, "text": "a & b"},
    ),
    "olid": (
        {"*.tsv": "id\ttweet\tsubtask_a\tsubtask_b\tsubtask_c\n1\thello\tOFF\tUNT\tNULL\n", "*.csv": "1,OFF\n"},
        {"label": "off", "subtask_b": "unt", "subtask_c": None},
    ),
    "counter_context": (
        {"*.jsonl": '{"idx": 0, "label": "2", "context": "before", "target": "hello"}\n'},
        {"label": "counter", "context": ["before"], "text": "hello"},
    ),
    "amharic_hate": ({"*.csv": "1\thate\tnormal\t__label__hate\tሰላም\n"}, {"label": "hate", "language": "am"}),
    "amharic_trac": (
        {"*_category.csv": "tweet_id,tweet,label\n1,ሰላም,hate\n", "*_target.csv": "tweet_id,target\n1,ethnic\n"},
        {"label": "hate", "target": ["race"]},
    ),
    "afrisenti_amharic": ({"*.tsv": "tweet\tlabel\nሰላም\tpositive\n"}, {"label": "positive", "text": "ሰላም"}),
    "tweeteval_sentiment": (TWEETEVAL, {"label": "second", "text": "hello"}),
    "tweeteval_irony": (TWEETEVAL, {"label": "second", "split": "train"}),
    "conda": (
        {"*.csv": "Id,conversationId,utterance,intentClass\n1,2,gg [SEPA] wp,O\n"},
        {"label": "other", "text": "gg wp"},
    ),
    "stormfront": (
        {"*.csv": "file_id,label\n5_2,noHate\n", "all_files/5_1.txt": "before"}
        | {"all_files/5_2.txt": "hello", "sampled_test/5_2.txt": "hello"},
        {"label": "nohate", "split": "test", "context": ["before"]},
    ),
    "jigsaw_sample": (
        {"*.csv": "id,comment_text,toxic,severe_toxic,obscene,threat,insult,identity_hate\na,hello,1,0,0,1,0,0\n"},
        {"label": 1, "threat": 1, "insult": 0},
    ),
    "hatecheck": (
        {"*.csv": "functionality,case_id,test_case,label_gold,target_ident\nmade_up,1,hello ,non-hateful,Artists\n"},
        {"label": 0, "functionality": "made_up", "group": "artists", "split": "test", "language": "en"},
    ),
    "harmeme": (
        {"*.jsonl": '{"id": "m", "image": "covid_memes_1.png", "labels": ["very harmful"], "text": "hello"}\n'}
        | {"images/covid_memes_1.png": "pixels"},
        {"label": 1, "intensity": "very harmful", "supplied_text": "hello", "text": None},
    ),
    "ravdess": ({"Actor_02/03-01-05-02-01-01-02.wav": "sound"}, {"label": "angry", "gender": "female"}),
    "ased": ({"01Neutral/n1-01-01-02-07.wav": "sound"}, {"label": "neutral", "speaker": "07", "language": "am"}),
    "mustard_ext": (
        {
            "*.csv": "SCENE,KEY,SENTENCE,SPEAKER,Sarcasm\ns,s_c_0,before,A,\ns,s_u,hello,B,1\n",
            "utterance/s.mp4": "film",
        },
        {"label": 1, "supplied_text": "hello"},
    ),
}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a made-up set on the mirror, and pins the checksums of its files in place of the real ones."""

    def put(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return hashlib.sha256(content).hexdigest()

    def publish_origin(origin, contents):
        site, checksums = tmp_path / "site" / origin.repository, {}
        for name in origin.files:
            content = next(content for pattern, content in contents.items() if Path(name).match(pattern))
            path = site / "raw" / origin.commit / origin.folder / origin.renamed.get(name, name)
            checksums[name] = put(path, content.encode())
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for name, content in contents.items():
                member = tarfile.TarInfo(f"repository/{origin.folder}{name}")
                member.size = len(content.encode())
                archive.addfile(member, io.BytesIO(content.encode()))
        put(site / "archive" / f"{origin.commit}.tar.gz", packed.getvalue())
        return replace(origin, files=checksums)

    return lambda name: monkeypatch.setitem(
        ORIGINS, name, [publish_origin(origin, MADE_UP[name][0]) for origin in ORIGINS[name]]
    )


@pytest.mark.parametrize("name", [name for name, entry in PUBLIC_SETS.items() if not entry.bundled])
def test_a_set_is_fetched_and_read_in_its_published_format(mirror, publish, name):
    publish(name)
    table = get_set(name, mirror=mirror)
    rows = list(labelled_rows(DataSource(set=name), ["label"]))
    first = dict(rows[0].post) | rows[0].fields | {"split": rows[0].split}
    assert {key: first[key] for key in MADE_UP[name][1]} == MADE_UP[name][1]
    assert all(row.split and row.post.language in PUBLIC_SETS[name].languages for row in rows)
    assert all(Path(item).is_file() for row in rows for _, item in row.post.media())
    assert [(row.post, row.split, row.fields) for row in read_rows(str(table))] == [
        (row.post, row.split, row.fields) for row in rows
    ]


def test_a_changed_or_missing_file_leaves_the_stored_set_alone(mirror, publish, tmp_path):
    publish("davidson")
    table = get_set("davidson", mirror=mirror)
    before = table.read_bytes()
    (published,) = (tmp_path / "site").rglob("labeled_data.csv")
    published.write_text("changed")
    with pytest.raises(HatesiftError, match="does not match its checksum"):
        get_set("davidson", mirror=mirror)
    published.unlink()
    with pytest.raises(HatesiftError, match=r"answered 404.*--from DIR"):
        get_set("davidson", mirror=mirror)
    assert table.read_bytes() == before
    assert [path.name for path in table.parents[1].iterdir()] == ["davidson"]


def test_get_takes_a_folder_and_prints_only_the_path_on_standard_output(tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_HOME", str(tmp_path / "home"))
    (tmp_path / "dynahate_text_label_split.csv").write_text("text,label,split\nhello,1,test\n")
    (tmp_path / "holiday.jpg").touch()
    result = CliRunner().invoke(app, ["get", "dynahate", "--from", str(tmp_path)])
    table = Path(result.stdout.strip())
    assert [row.fields for row in read_rows(str(table))] == [{"label": 1}]
    assert len(list(table.parent.iterdir())) == 2
    assert "Vidgen" in result.stderr
    assert "Licence: None stated" in result.stderr


def test_a_folder_in_another_form_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_HOME", str(tmp_path / "home"))
    with pytest.raises(InputError, match=r"there is no labeled_data\.csv"):
        get_set("davidson", tmp_path)
    (tmp_path / "labeled_data.csv").write_text("text\nhello\n")
    with pytest.raises(InputError, match="differs from the published form"):
        get_set("davidson", tmp_path)


def test_get_without_a_name_lists_the_sets():
    assert [line.split()[0] for line in CliRunner().invoke(app, ["get"]).stdout.splitlines()] == list(PUBLIC_SETS)
