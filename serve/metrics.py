"""What a gateway tells Prometheus. No label holds anything that a client wrote."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from hatesift.core.verdict import Verdict
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.live.events import Event

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)
_RECENT_POSTS, _ENOUGH_POSTS = 5000, 100


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter("hatesift_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.request_seconds = Histogram(
            "hatesift_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.stage_seconds = Histogram(
            "hatesift_stage_seconds",
            "Time in each deployment, waiting included.",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = Histogram(
            "hatesift_batch_posts", "Posts in a batch.", buckets=[2**n for n in range(9)], registry=registry
        )
        self.cache_hits = Counter("hatesift_cache_hits", "Posts answered from the cache.", registry=registry)
        self.queued = Gauge(
            "hatesift_queued", "Work that has been accepted and not yet answered.", ["kind"], registry=registry
        )
        self._decisions = Counter("hatesift_decisions", "Verdicts given.", ["decision", "complete"], registry=registry)
        self._model = Gauge("hatesift_model", "1 for the model being served.", ["model"], registry=registry)
        self._drift = Gauge(
            "hatesift_score_drift",
            "Population stability index of recent scores against validation scores. Over 0.25 is a large shift.",
            registry=registry,
        )
        self.streams = 0
        Gauge("hatesift_streams", "Open WebSockets.", registry=registry).set_function(lambda: self.streams)
        self._live_events = Counter("hatesift_live_events", "Streams' events.", ["event", "kind"], registry=registry)
        self._live_lag = Histogram(
            "hatesift_live_lag_seconds", "From arrival to verdict.", ["kind"], buckets=_SECONDS, registry=registry
        )
        self._recent: deque[dict[str, float]] = deque(maxlen=_RECENT_POSTS)

    def now_serving(self, folder: ModelFolder) -> None:
        self._folder = folder
        self._model.clear()
        self._model.labels(folder.label).set(1)
        self._recent.clear()

    def record(self, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            self._decisions.labels(verdict.decision, "true" if verdict.complete else "false").inc()
            if verdict.scores and verdict.model == self._folder.label:
                self._recent.append(verdict.scores)

    def record_live(self, event: Event) -> None:
        self._live_events.labels(event["event"], event.get("kind", "")).inc()
        if event["event"] == "verdict":
            self._live_lag.labels(event["kind"]).observe(event["lag_s"])

    def exposition(self) -> bytes:
        trained = self._folder.manifest.metrics.get("harm_histogram")
        self._drift.set(
            self._stability(np.array(trained)) if trained and len(self._recent) >= _ENOUGH_POSTS else np.nan
        )
        return generate_latest(self._registry)

    def _stability(self, trained: np.ndarray) -> float:
        harm = self._folder.tasks.harm(np.array([list(scores.values()) for scores in self._recent]))
        recent = np.histogram(harm.clip(0, 1), len(trained), (0, 1))[0]
        then, now = ((counts + 0.5) / (counts + 0.5).sum() for counts in (trained, recent))
        return float((now - then) @ np.log(now / then))
