import csv
import subprocess
import sys

import pytest
from made_up import B, H, hatesift, lines, write_table


def test_help_imports_nothing_heavy():
    code = (
        "import sys, hatesift.cli; print({'torch', 'ray', 'numpy', 'mlflow', 'pyarrow', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_compiled_model_judges_text_without_ray_or_torch(starter):
    starter.predict(B)
    code = "import sys, hatesift; hatesift.Detector.load().predict('a'); print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_texts_and_standard_input_give_json_lines_in_order():
    done = hatesift("predict", "-", "--text", H, "--explain", input=f'{{"id": "a", "text": "{B}"}}\n')
    first, second = lines(done.stdout)
    assert (first["id"], first["decision"], second["decision"]) == ("a", "allow", "flag")
    assert second["model"].startswith("starter@")
    assert second["evidence"][0]["text"] in H


def test_bad_rows_are_counted_and_cost_no_other_row(tmp_path):
    (tmp_path / "posts.jsonl").write_text(
        f'{{"id": "=1+1", "text": "{H}"}}\n{{broken\n{{"id": "007", "image": "gone.png"}}\n'
    )
    done = hatesift("predict", tmp_path / "posts.jsonl", "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["decision"]) for row in rows] == [("'=1+1", "flag"), ("", "review"), ("007", "review")]
    assert "2 rows could not be checked in full" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["predict"], "--text"),
        (["predict", "nowhere.csv"], "does not exist"),
        (["predict", "--text", "a", "--model", "startr"], "Did you mean 'starter'"),
        (["predict", "posts.jsonl", "--out", "posts.jsonl"], "would overwrite"),
        (["train", "--data", "posts.jsonl"], "Did you mean 'lable'"),
        (["serve", "dedline_s=3"], "Did you mean 'deadline_s'"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(tmp_path, arguments, cause):
    write_table(tmp_path / "posts.jsonl", [{"text": B, "lable": 0}])
    stderr = hatesift(*arguments, status=2, cwd=tmp_path).stderr
    assert cause in stderr
    assert "Traceback" not in stderr


def test_thresholds_change_without_retraining(tmp_path):
    assert "flag from 1.000" in hatesift("policy", "--flag-at", "1", "--out", tmp_path / "lenient").stdout
    [verdict] = lines(hatesift("predict", "--text", H, "--model", tmp_path / "lenient").stdout)
    assert verdict["decision"] == "review"
