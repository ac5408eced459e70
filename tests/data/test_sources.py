import pytest

from hatesift.core.errors import InputError
from hatesift.core.sections.training import DataSource
from hatesift.pipelines.data.sources import holds_sets, labelled_rows


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        'text,Verdict,tags,split\na,Hate ,"[""x"", ""y""]",train\nb,unsure,[],dev\nc,,,fold3\nd,fine,,test\n'
    )

    def read(tasks, **source):
        return list(labelled_rows(DataSource(path=str(path), **source), tasks))

    return read


def test_rules_give_each_task_its_label(rows):
    labels = {
        "hate": {"column": "verdict", "map": {"HATE": 1, "fine": 0, "unsure": None}},
        "threat": {"value": 0},
        "target": {"column": "tags", "map": {"x": "race", "y": None}},
    }
    tasks = [*labels, "verdict"]
    assert [[row.fields[task] for task in tasks] for row in rows(tasks, labels=labels) if row.post] == [
        [1, 0, ["race"], None],
        [None, 0, [], None],
        [0, 0, None, None],
    ]


def test_splits_are_renamed_and_others_left_out(rows):
    kept = rows(["verdict"], splits={"val": "train", "Fold3": "test"})
    assert [(row.post.text, row.split) for row in kept] == [("b", "train"), ("c", "test")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"labels": {"hate": {"column": "verdcit"}}}, "Did you mean 'verdict'"),
        ({}, "Unknown label column 'hate'"),
        ({"labels": {"hate": {"column": "verdict", "map": {"hated": 1}}}}, "a.csv:2: .*Did you mean 'hated'"),
        ({"splits": {"fold9": "train"}}, "No row is in any of the splits fold9"),
    ],
)
def test_a_rule_that_does_not_fit_the_table_is_an_error(rows, source, message):
    with pytest.raises(InputError, match=message):
        rows(["hate"], **source)


def test_a_set_that_is_not_stored_names_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_HOME", str(tmp_path))
    with pytest.raises(InputError, match="hatesift data get olid"):
        list(labelled_rows(DataSource(set="olid"), ["label"]))
    with pytest.raises(InputError, match="Did you mean 'hatexplain'"):
        list(labelled_rows(DataSource(set="hateexplain"), ["label"]))


def test_a_folder_of_sets_is_told_from_a_users_tables(tmp_path):
    names = ["afrisenti_amharic", "conda", "written"]
    (tmp_path / "dev.tsv").touch()
    assert not holds_sets(str(tmp_path), names)
    (tmp_path / "conda/data").mkdir(parents=True)
    (tmp_path / "conda/data/CONDA_train.csv").touch()
    assert holds_sets(str(tmp_path), names)
