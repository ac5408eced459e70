"""Copies what only the driver can see into HATESIFT_STORAGE, for the other nodes of a cluster."""

from pathlib import Path

from hatesift.core.environment import tracking_uri
from hatesift.core.post import MEDIA, Item, Post
from hatesift.core.storage import copy_file, exists, is_uri
from hatesift.encoders.sources import LargeFile, content_hash
from hatesift.fusion.folder import MANIFEST
from hatesift.fusion.locate import STARTER, locate, store
from hatesift.pipelines.cluster import on_cluster
from hatesift.pipelines.shards import storage


def shared_model(name: str) -> str:
    """A name by which every node finds this model."""
    served = name.startswith("models:") and tracking_uri().startswith("http")
    if not on_cluster() or name == STARTER or served or is_uri(name):
        return name
    folder = locate(name)
    if not exists(f"{(place := storage('uploads', folder.digest))}/{MANIFEST}"):
        store(folder, place)
    return place


def shared_file(place: str, folder: str | None = None) -> str:
    """One that is missing is left for its reader to report."""
    if not on_cluster() or is_uri(place) or not Path(place).is_file():
        return place
    copy = f"{folder or storage('uploads')}/{content_hash(LargeFile(Path(place)))}/{Path(place).name}"
    if not exists(copy):
        copy_file(place, copy)
    return copy


def with_shared_media(post: Post, folder: str | None = None) -> Post:
    """Nodes that share a disk for their storage are taken to share the media's too."""
    if not (any(post.media()) and on_cluster() and is_uri(storage())):
        return post

    def shared(item: Item) -> Item:
        return shared_file(item, folder) if isinstance(item, str) else item

    return post.model_copy(update={modality: list(map(shared, getattr(post, modality))) for modality in MEDIA})
