"""How the service is set up. docs/http-api.md explains each key."""

import hashlib
import ipaddress
import os

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hatesift.core.errors import InputError
from hatesift.core.post import Media
from hatesift.core.settings import Settings
from hatesift.fusion.live.settings import LiveSettings
from hatesift.serve.review.settings import ReviewSettings

KEYS_VARIABLE = "HATESIFT_API_KEY"


class ServeSettings(Settings):
    model: str = "starter"
    # Only hashes are kept, since Ray shows a deployment's arguments in its logs and dashboard.
    api_key_hashes: list[str] = Field(default_factory=list)
    # Hosts (`cdn.example.com`, `*.example.com`) and networks (`10.1.0.0/16`) that media may be fetched from.
    allow_urls: list[str] = Field(default_factory=list)
    # The address at which clients reach us, when a proxy changes it.
    public_url: str | None = None

    max_body_bytes: PositiveInt = 2**30
    max_batch_posts: PositiveInt = 1000
    max_requests: PositiveInt = 512
    max_queued_posts: PositiveInt = 4000
    max_queued_media: PositiveInt = 128
    deadline_s: PositiveFloat = 120
    job_deadline_s: PositiveFloat = 4 * 3600
    job_expiry_s: PositiveFloat = 3600
    cache_entries: NonNegativeInt = 50_000
    follow_every_s: PositiveFloat = 5
    live: LiveSettings = Field(default_factory=LiveSettings)
    review: ReviewSettings = Field(default_factory=ReviewSettings)

    # Media encoders that are kept running. The others start with the first post that needs them.
    warm: list[Media] = Field(default_factory=list)
    max_replicas: PositiveInt = 8
    max_gateways: PositiveInt = 4
    threads: PositiveInt = 2
    # What an encoder's replica reserves. The gateway and the fusion head reserve half the CPUs, and no GPU.
    # Left out, they follow what the cluster has.
    cpus: NonNegativeFloat = 2
    gpus: NonNegativeFloat = 0
    upscale_delay_s: NonNegativeFloat = 10
    downscale_delay_s: NonNegativeFloat = 300


def key_hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def key_hashes_from_environment() -> list[str]:
    return [key_hash(key.strip()) for key in os.environ.get(KEYS_VARIABLE, "").split(",") if key.strip()]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_exposure(host: str, settings: ServeSettings) -> None:
    if not is_loopback(host) and not settings.api_key_hashes:
        raise InputError(
            f"Listening on {host} needs an API key. Set {KEYS_VARIABLE} to one, or to several with commas."
        )
