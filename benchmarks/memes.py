"""Trains on HarMeme's raw images, fused and by each modality alone, and tests with and without the leaked memes.

    python benchmarks/memes.py [--data DIR]

The three runs stand side by side in MLflow. Target: the fused model's test AUROC is at least 0.915.
"""

import numpy as np
from common import options_parser, rows_of
from PIL import Image

from hatesift.fusion.locate import Pinned
from hatesift.pipelines.cluster import ray_session
from hatesift.pipelines.data.fingerprints import image_fingerprint
from hatesift.pipelines.evaluation.labelled import Selection, judge_labelled
from hatesift.pipelines.evaluation.metrics import auroc
from hatesift.pipelines.recipes import load_job
from hatesift.pipelines.train import train

VARIANTS = {"harmeme": [], "harmeme-words": ["image=null"], "harmeme-pixels": ["text=null"]}
NEAR_BITS = 16


def leaked(folder: str | None) -> np.ndarray:
    """For each test meme, whether a training image is nearly the same."""

    def bits(split: str) -> np.ndarray:
        pictures = (
            np.asarray(Image.open(row.post.image[0]).convert("RGB")) for row in rows_of("harmeme", folder, split)
        )
        return np.array([np.frombuffer(image_fingerprint(picture), np.uint8) for picture in pictures])

    return np.bitwise_count(bits("test")[:, None] ^ bits("train")).sum(2).min(1) <= NEAR_BITS


def main() -> None:
    folder = options_parser(__doc__).parse_args().data
    unseen = ~leaked(folder)
    with ray_session():
        for name, overrides in VARIANTS.items():
            trained = train(load_job("harmeme", folder, [f"name={name}", *overrides]))
            judged = judge_labelled(Pinned.of(trained.uri), Selection(folder, "harmeme"))
            truth, scores = judged.targets[:, 0] > 0.5, judged.chances[:, 0]
            without = auroc(truth[unseen], scores[unseen])
            trained.run.log_metrics({"test_without_leaks/label/auroc": without})
            print(
                f"{name}: test AUROC {auroc(truth, scores):.3f}; {without:.3f} on the {unseen.sum()} that did not leak",
                flush=True,
            )


if __name__ == "__main__":
    main()
