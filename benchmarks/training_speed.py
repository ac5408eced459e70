"""Times fine-tuning beside transformers' Trainer at its defaults: the same backbone, posts and epochs.

    python benchmarks/training_speed.py [--data DIR] [--posts N] [--epochs N]

Ours is all of `hatesift train`: Ray's start, validation, compiling, calibration and MLflow. The peer's is only its
`train()`. Target: 2x, at the same quality.
"""

import random
from pathlib import Path

import transformers
from common import cold_home, options_parser, row, rows_of, table, timed
from made_up import hatesift, write_table
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from hatesift.core.sections.text import TextSettings
from hatesift.encoders import hub
from hatesift.fusion.locate import locate

Posts = list[dict[str, str]]


def stock(posts: Posts, epochs: int, folder: Path) -> tuple[float, float, float]:
    backbone, labels = hub.fetch(TextSettings()), sorted({post["label"] for post in posts})
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    train, test = (
        [
            {**tokenizer(post["text"], truncation=True), "labels": labels.index(post["label"])}
            for post in posts
            if post["split"] == split
        ]
        for split in ("train", "test")
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(backbone, num_labels=len(labels))
    arguments = transformers.TrainingArguments(str(folder), num_train_epochs=epochs, disable_tqdm=True)
    trainer = transformers.Trainer(model, arguments, train_dataset=train, processing_class=tokenizer)
    trainer.remove_callback(transformers.PrinterCallback)
    seconds, _ = timed(trainer.train)
    logits, truth, _ = trainer.predict(test)
    auroc = roc_auc_score(truth, softmax(logits, axis=1), multi_class="ovr")
    return seconds, f1_score(truth, logits.argmax(1), average="macro"), auroc


def ours(posts: Posts, epochs: int, folder: Path) -> tuple[float, float, float]:
    (recipe := folder / "tuned.yaml").write_text("text: {tuning: full}\nfusion: {kind: apart}\n")
    data = write_table(folder / "posts.jsonl", posts)
    seconds, _ = timed(hatesift, "train", recipe, "--data", data, "--out", folder / "model", f"train.epochs={epochs}")
    figures = locate(folder / "model").manifest.metrics["test"]["label"]
    return seconds, figures["macro_f1"], figures["auroc"]


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--posts", type=int, default=4000, help="how many of HateXplain's to train on")
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    rows = random.Random(0).sample(rows_of("hatexplain", options.data, "train"), options.posts)
    rows += rows_of("hatexplain", options.data, "validation")[: options.posts // 10]
    rows += rows_of("hatexplain", options.data, "test")
    posts = [{"text": each.post.text, "label": each.fields["label"], "split": each.split} for each in rows]
    table(f"Fine-tuning on {options.posts:,} posts", "Path", "Seconds", "Against Trainer", "Macro-F1", "AUROC")
    with cold_home() as folder:
        own, peer = ours(posts, options.epochs, folder), stock(posts, options.epochs, folder)
    for name, (seconds, *figures) in {"transformers' Trainer": peer, "`hatesift train`": own}.items():
        row(name, f"{seconds:.0f}", f"{peer[0] / seconds:.1f}x", *(f"{each:.3f}" for each in figures))


if __name__ == "__main__":
    main()
