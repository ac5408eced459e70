"""Trains the papers' recipes on public sets, and prints each one's test figures as a row of a table.

    python benchmarks/recipes.py [--data DIR] [RECIPE:SET ...]

Every run is also in MLflow. All of them take some hours of one core.
"""

import time

from common import options_parser

from hatesift.pipelines.cluster import ray_session
from hatesift.pipelines.recipes import load_job
from hatesift.pipelines.train import train

TEXT = ("davidson", "hatexplain", "olid", "stormfront")
# The labels of the speech sets are emotions, and in one of them the words give the label away.
BY_TONE = ["text=null", "image=null", "video=null"]
SHARES = ["data.0.labels.label.column=shares", "text.rationales=true"]
ROBERTA = "text.backbone: FacebookAI/roberta-base, text.precision: fp32, train.epochs: 2"
RUNS: dict[tuple[str, str], list[str]] = {
    **{(recipe, name): [] for recipe in ("classical", "bilstm", "mhsdf", "live-transformer") for name in TEXT},
    ("mhsdf-bert", "stormfront"): [],
    ("english", "davidson"): ["train.epochs=1", "train.class_weights=0.5"],
    ("english", "hatexplain"): [*SHARES, "train.backbone_learning_rate=4e-5"],
    ("english-vote", "hatexplain"): [*SHARES, f"vote.members.0={{{ROBERTA}, train.backbone_learning_rate: 4e-5}}"],
    ("english-vote", "olid"): [],
    ("english", "olid"): [],
    ("amharic", "amharic_hate"): [],
    **{
        (recipe, "harmeme"): []
        for recipe in (
            "memes-late",
            "memes-intermediate",
            "mhsdf",
            "mhsdf-vote",
            "memes-early",
            "memes-bert",
            "memes-vgg",
            "harmeme",
        )
    },
    **{("tone", name): [] for name in ("ravdess", "ased")},
    **{("mhsdf", name): [*BY_TONE, "train.epochs=30", "train.patience=8"] for name in ("ravdess", "ased")},
    **{("live-transformer", name): BY_TONE for name in ("ravdess", "ased")},
    **{(recipe, "mustard_ext"): [] for recipe in ("mhsdf", "mhsdf-vote", "live-transformer")},
}


def row(recipe: str, name: str, data: str | None, *more: str) -> str:
    started = time.perf_counter()
    overrides = [f"name={recipe}-{name}", f"data=[{{set: {name}}}]", *RUNS.get((recipe, name), []), *more]
    metrics = train(load_job(recipe, data, overrides)).folder.manifest.metrics
    found = metrics["test"]["label"]
    figures = [f"{found[key]:.3f}" for key in ("macro_f1", "weighted_f1", "accuracy", "auroc")]
    cells = [recipe, name, found["posts"], *figures, f"{metrics['validation']['label']['macro_f1']:.3f}"]
    return f"| {' | '.join(map(str, cells))} | {time.perf_counter() - started:.0f} |"


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("runs", nargs="*", metavar="RECIPE:SET")
    options = parser.parse_args()
    print("| Recipe | Set | Test posts | Macro-F1 | Weighted F1 | Accuracy | AUROC | Validation macro-F1 | Seconds |")
    with ray_session():
        for recipe, name in [each.split(":") for each in options.runs] or RUNS:
            print(row(recipe, name, options.data), flush=True)


if __name__ == "__main__":
    main()
