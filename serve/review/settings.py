"""How the review store is set up. docs/review.md explains each key."""

import re

from pydantic import Field, PositiveInt, field_validator

from hatesift.core.settings import Settings
from hatesift.core.verdict import Decision

URL_VARIABLE = "HATESIFT_REVIEW_URL"
_PASSWORD = re.compile(r"://[^/]*:.*@|password=", re.IGNORECASE | re.DOTALL)


class ReviewSettings(Settings):
    # True is the database that HATESIFT_REVIEW_URL names, or else SQLite in the home.
    store: bool | str = Field(False, union_mode="left_to_right")
    queue: list[Decision] = Field(default_factory=lambda: list[Decision](["review"]))
    retention_days: float = Field(90, gt=0, le=36_500)
    max_waiting: PositiveInt = 100_000
    max_media_bytes: int = Field(2**27, ge=0, le=2**29)

    @field_validator("store")
    @classmethod
    def _without_password(cls, store: bool | str) -> bool | str:
        if isinstance(store, str) and _PASSWORD.search(store):
            raise ValueError(
                f"Ray would show this password in its logs. Put the URL in {URL_VARIABLE} and set review.store=true, "
                "or leave the password to PGPASSWORD."
            )
        return store

    @property
    def url(self) -> str | None:
        return self.store if isinstance(self.store, str) else None
