"""The Serve application: a gateway, a deployment for each modality's encoder, and one for the fusion head."""

import asyncio
from typing import Any

import ray
from pydantic import ValidationError
from ray import serve
from ray.serve.handle import DeploymentHandle

from hatesift.core.capacity import Capacity
from hatesift.core.errors import InputError, describe
from hatesift.core.post import MEDIA
from hatesift.fusion.locate import Pinned
from hatesift.serve.jobs import Jobs, Ledger
from hatesift.serve.live import LIVE, LiveReplica
from hatesift.serve.replicas import FusionReplica, MediaReplica, TextReplica
from hatesift.serve.rooms import ROOMS, Relay
from hatesift.serve.scaling import STREAMS, keep_streams
from hatesift.serve.service import Service
from hatesift.serve.settings import ServeSettings, key_hashes_from_environment
from hatesift.serve.sizing import sized

APP_NAME = "hatesift"


@serve.ingress()
class Gateway:
    async def __init__(  # type: ignore[misc]
        self,
        settings: ServeSettings,
        first: Pinned,
        ledger: DeploymentHandle,
        *for_streams: DeploymentHandle,  # Bound so that they are deployed. Streams find them by name.
        **stages: DeploymentHandle,
    ) -> None:
        self._service = Service(settings, first, stages)
        self._jobs = Jobs(self._service, ledger)
        if settings.model != first.name:
            # The alias may have moved since the application started, and a new gateway must not serve the old model.
            await self._service.catch_up()
            self._following = asyncio.create_task(self._service.follow())

    def __serve_build_asgi_app__(self) -> Any:
        from hatesift.serve.api import build_api

        return build_api(self._service, self._jobs)

    async def record_autoscaling_stats(self) -> dict[str, int]:
        return {STREAMS: self._service.metrics.streams}

    async def __del__(self) -> None:
        await self._jobs.finish()


def application(settings: ServeSettings) -> serve.Application:
    settings, first = sized(settings, Capacity.at_most(ray.nodes())), Pinned.of(settings.model)
    if not settings.model.startswith("models:"):
        settings = settings.model_copy(update={"model": first.name})

    def deployment(
        kind: type,
        name: str,
        *,
        replicas: tuple[int, int],
        busy_at: float,
        most: int,
        encoder: bool = False,
        **scaling: Any,
    ) -> Any:
        """A replica takes at `most` so many calls at once. More start when each has `busy_at` on average."""
        autoscaling = {
            "min_replicas": replicas[0],
            "max_replicas": replicas[1],
            "target_ongoing_requests": busy_at,
            "upscale_delay_s": settings.upscale_delay_s,
            "downscale_delay_s": settings.downscale_delay_s,
            "look_back_period_s": 11,
        }
        return serve.deployment(
            kind,
            name=name,
            max_ongoing_requests=most,
            autoscaling_config=autoscaling | scaling,
            ray_actor_options={"num_cpus": settings.cpus, "num_gpus": settings.gpus}
            if encoder
            else {"num_cpus": settings.cpus / 2},
            health_check_period_s=2,
            graceful_shutdown_wait_loop_s=0.2,
            graceful_shutdown_timeout_s=settings.deadline_s,
            # Access logs would hold Perspective's keys, which come in the query.
            logging_config={"enable_access_log": False, "log_level": "WARNING"},
        )

    most = settings.max_replicas
    stages = {
        "text": deployment(TextReplica, "text", replicas=(1, most), busy_at=2, most=16, encoder=True).bind(
            first, settings.threads
        ),
        "fusion": deployment(FusionReplica, "fusion", replicas=(1, most), busy_at=2, most=16).bind(first),
    }
    for modality in MEDIA:
        replicas = (int(modality in settings.warm), most)
        # One item waits in the replica, which would otherwise idle until Serve next tries it.
        encoder = deployment(MediaReplica, modality, replicas=replicas, busy_at=2, most=2, encoder=True)
        stages[modality] = encoder.bind(first, settings.threads, modality)
    ledger = deployment(
        Ledger, "jobs", replicas=(0, 1), busy_at=100, most=1000, downscale_delay_s=Ledger.idle_s(settings)
    )
    live = deployment(LiveReplica, LIVE, replicas=(int(settings.live.warm), most), busy_at=3, most=16, encoder=True)
    for_streams = [live.bind(first, settings.threads, settings.live.warm)]
    if settings.max_gateways > 1:
        for_streams.append(deployment(Relay, ROOMS, replicas=(0, 1), busy_at=100, most=1000).bind())
    # The gateway turns excess away itself, with Retry-After, well before Serve would queue it.
    gateway = deployment(
        Gateway,
        "gateway",
        replicas=(1, settings.max_gateways),
        busy_at=settings.max_requests / 4,
        most=8 * settings.max_requests + settings.live.max_connections,
        policy={"policy_function": keep_streams},
    )
    return gateway.bind(settings, first, ledger.bind(settings.job_expiry_s), *for_streams, **stages)


def build(args: dict[str, Any]) -> serve.Application:
    """For a Serve config file, whose `args` are ServeSettings. A cluster is reached from outside, so it needs a key."""
    values = dict(args)
    keyless = values.pop("without_api_key", False)
    try:
        settings = ServeSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(describe(error)) from None
    settings.api_key_hashes += key_hashes_from_environment()
    if not settings.api_key_hashes and not keyless:
        raise InputError("Give api_key_hashes, or HATESIFT_API_KEY on the cluster. On loopback, set without_api_key.")
    return application(settings)
