"""How live streams are followed. docs/live.md explains each key."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hatesift.core.settings import Settings
from hatesift.core.verdict import Verdict


class LiveSettings(Settings):
    alert_on: Literal["flag", "review"] = "flag"
    pause_s: float = Field(0.5, ge=0.1, le=5)
    context_lines: NonNegativeInt = 5
    context_s: PositiveFloat = 300
    join_s: NonNegativeFloat = 20
    frame_wait_s: PositiveFloat = 4
    speech_wait_s: PositiveFloat = 30
    max_chat_chars: PositiveInt = 4000
    max_pending_lines: PositiveInt = 256

    # For `hatesift watch`.
    stall_s: PositiveFloat = 20
    reconnect_s: NonNegativeFloat = 120

    # For the server.
    origins: list[str] = Field(default_factory=list)
    max_connections: PositiveInt = 500
    max_message_bytes: PositiveInt = 4 * 2**20
    longest_s: float = Field(24 * 3600, gt=0, le=6 * 24 * 3600)  # HAProxy is told to wait a week.
    warm: bool = False

    def alerts(self, verdict: Verdict) -> bool:
        return verdict.decision in ("flag", self.alert_on)
