"""The largest inputs that we accept. They are set above real use and refuse only the absurd."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    max_text_chars: PositiveInt = 2_000_000
    max_parts: PositiveInt = 100
    max_media_bytes: PositiveInt = 8 * 2**30
    max_pixels: PositiveInt = 250_000_000
    max_duration_s: PositiveFloat = 6 * 3600
    max_frames: PositiveInt = 3_000_000
    # How long a decoder may go without progress before it is stopped.
    stall_s: PositiveFloat = 60
    download_s: PositiveFloat = 1800
    # Sound tracks, and picture tracks, in one file.
    max_tracks: PositiveInt = 32
