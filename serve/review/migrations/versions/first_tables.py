"""Cases, their media and post ids, and the corrections in force."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _case_id() -> sa.Column[str]:
    return sa.Column("case_id", sa.String(32), sa.ForeignKey("review_cases.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "review_cases",
        sa.Column("id", sa.String(32), primary_key=True),
        *(sa.Column(name, sa.String(16), nullable=False) for name in ("state", "reason")),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("post", "media", "verdict", "pictures")),
        *(sa.Column(name, sa.JSON) for name in ("appeal", "suggested", "correction", "labels")),
        sa.Column("harm", sa.Double),
        sa.Column("certainty", sa.Double, nullable=False),
        sa.Column("words", sa.String(32), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False, index=True),
        sa.Index("ix_review_cases_queue", "state", "certainty", "created_at"),
    )
    op.create_table(
        "review_media",
        _case_id(),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "review_post_ids",
        _case_id(),
        sa.Column("digest", sa.String(64), primary_key=True, index=True),
        sa.Column("post_id", sa.JSON, nullable=False),
    )
    op.create_table(
        "review_rules",
        _case_id(),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
        sa.Column("words", sa.String(32), nullable=False),
        sa.Column("looks", sa.LargeBinary, nullable=False),
        sa.Column("decision", sa.String(16), nullable=False),
    )
    clock = op.create_table(
        "review_clock",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("removals", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(clock, [{"id": 1, "revision": 0, "removals": 0}])
