"""Measures the starter beside Detoxify's model on public test sets, with `hate` at 0.5.

    python benchmarks/starter_accuracy.py [--data DIR] [--no-peer]

Detoxify answers twice: by `toxic`, which services built on it report, and by `identity_hate`, its nearest label.
"""

from collections import defaultdict

import numpy as np
from common import options_parser, rows_of
from sklearn.metrics import f1_score, roc_auc_score

from hatesift import Detector
from hatesift.pipelines.evaluation.measures import calibration_error

SETS = {
    "hatecheck": lambda fields: fields["label"],
    "tweeteval_sentiment": lambda fields: 0,
    "hatexplain": lambda fields: fields["is_hate"],
    "amharic_hate": lambda fields: fields["label"] == "hate",
    "dynahate": lambda fields: fields["label"],
}


def figures(truth: dict[str, np.ndarray], scores: dict[str, np.ndarray], languages: np.ndarray) -> dict[str, str]:
    right, said = truth["hatecheck"], scores["hatecheck"] > 0.5
    f1 = {
        each: f1_score(right[languages == each], said[languages == each], average="macro")
        for each in sorted(set(languages))
    }
    others = {language: value for language, value in f1.items() if language != "en"}
    both = [np.concatenate([each["dynahate"], each["hatexplain"]]) for each in (scores, truth)]
    return {
        "HateCheck English, macro-F1": f"{f1['en']:.3f}",
        "HateCheck English, harmless cases right": f"{1 - said[(languages == 'en') & ~right].mean():.3f}",
        "HateCheck English, hateful cases right": f"{said[(languages == 'en') & right].mean():.3f}",
        "HateCheck, other languages, mean macro-F1": f"{np.mean(list(others.values())):.3f}",
        **{f"  {language}": f"{value:.3f}" for language, value in others.items()},
        "Ordinary posts scored as hate": f"{(scores['tweeteval_sentiment'] > 0.5).mean():.2%}",
        **{
            f"{name}, AUROC": f"{roc_auc_score(truth[name], scores[name]):.3f}"
            for name in ("hatexplain", "amharic_hate", "dynahate")
        },
        "Calibration error, dynahate and HateXplain": f"{calibration_error(*both):.3f}",
    }


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    rows = {name: rows_of(name, options.data, "test") for name in SETS}
    truth = {name: np.array([SETS[name](row.fields) for row in each], bool) for name, each in rows.items()}
    texts = {name: [row.post.text for row in each] for name, each in rows.items()}
    scores: dict[str, dict[str, np.ndarray]] = defaultdict(dict)

    if not options.no_peer:
        from peer import ToxicBert

        peer = ToxicBert("bf16")
        for name, each in texts.items():
            found = peer.scores(each)
            for label in ("toxic", "identity_hate"):
                scores[f"Detoxify `{label}`"][name] = found[:, peer.labels.index(label)]
    detector = Detector.load(options.model)
    for name, each in texts.items():
        scores[detector.folder.label][name] = np.array([verdict.scores["hate"] for verdict in detector.predict(each)])

    languages = np.array([row.post.language for row in rows["hatecheck"]])
    columns = {model: figures(truth, each, languages) for model, each in scores.items()}
    print(f"| Measure | {' | '.join(columns)} |")
    for measure in next(iter(columns.values())):
        print(f"| {measure} | {' | '.join(column[measure] for column in columns.values())} |")


if __name__ == "__main__":
    main()
