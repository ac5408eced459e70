"""Shows how preparation scales over nodes, and that training's memory does not grow with the set.

    unshare --net python benchmarks/cluster.py [--data DIR] [--only scaling memory]

It uses the nodes of `make cluster-test`, so it needs root, and `weed` on PATH. Each worker has one core to itself.
Targets: two nodes prepare at 1.7x the pace of one; flat memory on a set of three times the object store, or more.
"""

import os
import shutil
import time
from itertools import batched

from common import cold_home, distinct_posts, memory_of, options_parser, row, table
from hosts import BUCKET, OBJECT_STORE_BYTES, Cluster, cluster_in
from made_up import posts, write_table

from hatesift.core.sections.text import TextSettings
from hatesift.core.storage import files_under, remove_folder, stamp
from hatesift.encoders import hub

_SHARDS = f"{BUCKET}/state/features/shards"


def run(cluster: Cluster, *command: object) -> float:
    start, job = time.perf_counter(), cluster.submit(*command)
    log = job.communicate()
    assert job.returncode == 0, log
    return time.perf_counter() - start


def scaling(cluster: Cluster, texts: list[str], count: int) -> None:
    def prepare(name: str, rows: int) -> float:
        data = ({"text": f"{texts[at % len(texts)]} {name} {at}", "label": at % 2} for at in range(rows))
        recipe = cluster.folder / "frozen.yaml"
        recipe.write_text("speech: null\ntext: {backbone: frozen}\n")
        return run(cluster, "prepare", recipe, "--data", write_table(cluster.folder / "posts.jsonl", data))

    prepare("warm", 6000)  # Each node compiles the encoder once.
    two = prepare("two", count)
    cluster.kill("b")
    cluster.wait_for_nodes()
    one = prepare("one", count)
    table(f"Preparing {count:,} posts, from `submit` to its exit", "Nodes", "Seconds", "Against one")
    row(1, f"{one:.0f}", "1x")
    row(2, f"{two:.0f}", f"{one / two:.2f}x")


def memory(cluster: Cluster) -> None:
    """Features for each token of a backbone with no layers make a large set at little cost."""
    recipe = cluster.folder / "wide.yaml"
    recipe.write_text("""
        speech: null
        text: {backbone: frozen, layers: [], top: tokens}
        fusion: {dim: 16}
        train: {epochs: 1, batch_size: 256, validation_share: 0.01, test_share: 0}
    """)
    table("Training", "Posts", "Features", "Times the object store", "Peak memory of the worker node", "Of the head")
    for count in (20_000, 40_000, 80_000):
        rows = (
            {"text": " ".join(post["text"] for post in some), "label": some[0]["label"]}
            for some in batched(posts(8 * count), 8, strict=True)
        )
        data = write_table(cluster.folder / "posts.jsonl", rows)
        remove_folder(_SHARDS)
        run(cluster, "prepare", recipe, "--data", data)
        with memory_of(cluster.nodes["a"]) as worker, memory_of(cluster.nodes["head"]) as head:
            run(cluster, "train", recipe, "--data", data)
        size = sum(stamp(f"{_SHARDS}/{name}")[0] for name in files_under(_SHARDS))
        peaks = (f"{max(each):,.0f} MB" for each in (worker, head))
        row(f"{count:,}", f"{size / 2**20:,.0f} MB", f"{size / OBJECT_STORE_BYTES:.1f}", *peaks)


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=(parts := ["scaling", "memory"]), choices=parts)
    parser.add_argument("--posts", type=int, default=48_000, help="how many to prepare")
    options = parser.parse_args()
    with cold_home() as folder:
        shutil.copytree(hub.fetch(TextSettings()), folder / "backbones/frozen")
        with cluster_in(folder, folder / "backbones") as cluster:
            os.environ.update(cluster.s3)
            for core, name in enumerate("ab" if "scaling" in options.only else "a"):
                cluster.start_node(name, core=core)
            cluster.wait_for_nodes()
            if "scaling" in options.only:
                scaling(cluster, distinct_posts(options.data), options.posts)
            if "memory" in options.only:
                memory(cluster)


if __name__ == "__main__":
    main()
