"""Everything that is asked of the database. Each method blocks, and has committed when it returns."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from hatesift.core.post import MEDIA
from hatesift.serve.review import database as db
from hatesift.serve.review.cases import Case, Decided, Reason, Ruling, Seen, State
from hatesift.serve.review.likeness import Looks, identify
from hatesift.serve.review.settings import ReviewSettings

_SHOWN_IDS = 100
_PAGE = 500
_CERTAINTY = sa.func.abs(sa.func.coalesce(db.cases.c.harm, 0.5) - 0.5)


class Rule(NamedTuple):
    """A correction in force."""

    case: str
    revision: int
    words: str
    looks: bytes
    decision: Ruling


class Clock(NamedTuple):
    revision: int
    removals: int


class Changes(NamedTuple):
    clock: Clock
    rules: list[Rule]
    # The cases of all rules, given only when some were removed.
    remaining: set[str] | None


class Store:
    def __init__(self, settings: ReviewSettings, url: str | None = None, *, create: bool = True) -> None:
        self.settings, self.looks = settings, Looks()
        self.engine = db.open_database(url or settings.url, create=create)

    def queue(self, posts: Sequence[Seen]) -> int:
        """Opens a case for each post that has none. Returns how many found the queue full."""
        room = max(0, self.settings.max_waiting - self.count("waiting"))
        with db.transaction(self.engine) as connection:
            return self._open(connection, posts, room)[1]

    def correct(self, subject: Seen | str, decided: Decided, labels: dict[str, Any]) -> Case | None:
        """`subject` is a post or a case's id. None if there is no such case."""
        case_id = self._case_of(subject, "feedback")
        with db.transaction(self.engine) as connection:
            row = connection.execute(sa.select(db.cases).where(db.cases.c.id == case_id)).first()
        if row is None:
            return None
        pictures = [self.media(case_id, position) for position in row.pictures]
        looks = self.looks.of([each for each in pictures if each is not None])
        with db.transaction(self.engine) as connection:
            revision = self._tick(connection, removal=not decided.apply)
            values = {"correction": decided, "labels": labels, "certainty": _CERTAINTY}
            if not self._update(connection, case_id, state="decided", **values):
                return None
            connection.execute(sa.delete(db.rules).where(db.rules.c.case_id == case_id))
            if decided.apply:
                rule = (case_id, revision, row.words, looks, decided.decision)
                connection.execute(sa.insert(db.rules).values(rule))
        return self.get(case_id)

    def appeal(self, subject: Seen | str, reason: str) -> Case | None:
        """Puts the case first in the queue. An earlier correction holds until it is decided again."""
        case_id = self._case_of(subject, "appeal")
        with db.transaction(self.engine) as connection:
            self._update(connection, case_id, state="waiting", reason="appeal", appeal=reason, certainty=-1)
        return self.get(case_id)

    def suggest(self, seen: Seen, scores: dict[str, float], labels: dict[str, Any]) -> None:
        """A suggestion never takes the place of a moderator's labels."""
        case_id = self._case_of(seen, "suggestion")
        with db.transaction(self.engine) as connection:
            self._update(connection, case_id, suggested=scores)
            self._update(connection, case_id, db.cases.c.correction.is_(None), labels=labels or None)

    def get(self, case_id: str) -> Case | None:
        return next(iter(self._cases(sa.select(db.cases).where(db.cases.c.id == case_id))), None)

    def page(self, state: State | None, limit: int, offset: int = 0, post_id: str | None = None) -> list[Case]:
        """Decided cases come latest first. Otherwise appeals lead, and then the least certain."""
        order = [db.cases.c.updated_at.desc()] if state == "decided" else [db.cases.c.certainty, db.cases.c.created_at]
        query = sa.select(db.cases).where(*_among(state, post_id)).order_by(*order, db.cases.c.id)
        return self._cases(query.limit(limit).offset(offset))

    def count(self, state: State | None, post_id: str | None = None) -> int:
        with db.transaction(self.engine) as connection:
            query = sa.select(sa.func.count()).select_from(db.cases).where(*_among(state, post_id))
            return connection.execute(query).scalar_one()

    def least_certain_first(self, state: State | None = None, *, labelled: bool = False) -> Iterator[Case]:
        query = sa.select(db.cases.c.id).where(*_among(state), *[db.cases.c.labels.is_not(None)] * labelled)
        order = (_CERTAINTY, db.cases.c.created_at, db.cases.c.id)
        with db.transaction(self.engine) as connection:
            ids = connection.scalars(query.order_by(*order)).all()
        for page in batched(ids, _PAGE, strict=False):
            yield from self._cases(sa.select(db.cases).where(db.cases.c.id.in_(page)).order_by(*order))

    def media(self, case_id: str, position: int) -> bytes | None:
        with db.transaction(self.engine) as connection:
            return connection.scalar(
                sa.select(db.media.c.data).where(db.media.c.case_id == case_id, db.media.c.position == position)
            )

    def delete(self, case_id: str) -> int:
        return self._delete(db.cases.c.id == case_id)

    def delete_post(self, post_id: str) -> int:
        return self._delete(*_among(None, post_id))

    def expire(self, days: float) -> int:
        return self._delete(db.cases.c.updated_at < time.time() - days * 86_400)

    def changes_since(self, known: Clock) -> Changes:
        with db.transaction(self.engine) as connection:
            now = Clock(*connection.execute(sa.select(db.clock.c.revision, db.clock.c.removals)).one())
            if now == known:
                return Changes(now, [], None)
            # A clock that went back is a database restored from a backup.
            restored = now.revision < known.revision
            newer = sa.select(db.rules).where(db.rules.c.revision > (0 if restored else known.revision))
            rules = [Rule(*row) for row in connection.execute(newer)]
            removed = restored or now.removals != known.removals
            return Changes(now, rules, set(connection.scalars(sa.select(db.rules.c.case_id))) if removed else None)

    def _case_of(self, subject: Seen | str, reason: Reason) -> str:
        if isinstance(subject, str):
            return subject
        with db.transaction(self.engine) as connection:
            return self._open(connection, [subject], 1, reason)[0][0]

    def _open(
        self, connection: sa.Connection, posts: Sequence[Seen], room: int, reason: Reason = "model"
    ) -> tuple[list[str], int]:
        """Each post's case, and how many posts were left without one. At most `room` cases are new."""
        identities = [identify(seen.post, seen.verdict) for seen in posts]
        ids = [identity.case for identity in identities]
        held = set(connection.scalars(sa.select(db.cases.c.id).where(db.cases.c.id.in_(set(ids)))))
        rows: dict[sa.Table, list[dict[str, Any]]] = {db.cases: [], db.media: [], db.post_ids: []}
        for seen, (case_id, words, media, pictures) in zip(posts, identities, strict=True):
            if case_id not in held and len(rows[db.cases]) < room:
                held.add(case_id)
                kept = self._within_limit(media)
                rows[db.cases].append(
                    _new_case(seen, kept) | {"id": case_id, "reason": reason, "words": words, "pictures": pictures}
                )
                rows[db.media] += [{"case_id": case_id, "position": at, "data": data} for at, data in kept.items()]
            if case_id in held and (post_id := seen.post.id) is not None:
                # In a list, since SQLite would round a long number that stood alone.
                rows[db.post_ids].append({"case_id": case_id, "digest": _id_digest(post_id), "post_id": [post_id]})
        insert = sqlite.insert if self.engine.name == "sqlite" else postgresql.insert
        for table, values in rows.items():
            if values:
                # Another gateway may have the same posts. In one order, the two cannot deadlock.
                values.sort(key=lambda row, key=table.primary_key: [row[column.name] for column in key])  # type: ignore[misc]
                connection.execute(insert(table).on_conflict_do_nothing(), values)
        return ids, sum(case_id not in held for case_id in ids)

    def _within_limit(self, media: list[bytes | None]) -> dict[int, bytes]:
        kept, left = {}, self.settings.max_media_bytes
        for position, data in enumerate(media):
            if data is not None and len(data) <= left:
                kept[position] = data
                left -= len(data)
        return kept

    def _update(self, connection: sa.Connection, case_id: str, *only: Any, **values: Any) -> int:
        query = sa.update(db.cases).where(db.cases.c.id == case_id, *only)
        return connection.execute(query.values(updated_at=time.time(), **values)).rowcount

    def _tick(self, connection: sa.Connection, *, removal: bool) -> int:
        later = sa.update(db.clock).values(
            revision=db.clock.c.revision + 1, removals=db.clock.c.removals + int(removal)
        )
        connection.execute(later)
        return connection.execute(sa.select(db.clock.c.revision)).scalar_one()

    def _delete(self, *which: Any) -> int:
        with db.transaction(self.engine) as connection:
            if not connection.scalar(sa.select(sa.exists().where(*which))):
                return 0
            self._tick(connection, removal=True)
            deleted = connection.execute(sa.delete(db.cases).where(*which)).rowcount
        if self.engine.name == "sqlite":
            with db.transaction(self.engine) as connection:
                # The write-ahead log still holds the post.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        return deleted

    def _cases(self, query: sa.Select[Any]) -> list[Case]:
        place = sa.func.row_number().over(partition_by=db.post_ids.c.case_id).label("place")
        with db.transaction(self.engine) as connection:
            found = {row["id"]: Case.model_validate(dict(row)) for row in connection.execute(query).mappings()}
            ids = sa.select(db.post_ids, place).where(db.post_ids.c.case_id.in_(found)).subquery()
            for row in connection.execute(sa.select(ids).where(ids.c.place <= _SHOWN_IDS)):
                found[row.case_id].post_ids.append(row.post_id[0])
        return list(found.values())


def _new_case(seen: Seen, kept: dict[int, bytes]) -> dict[str, Any]:
    harm, now = seen.harm, time.time()
    return {
        "state": "waiting",
        "post": seen.post.model_dump(exclude=set[str](MEDIA), exclude_defaults=True),
        "media": [
            {"modality": modality, "bytes": len(kept[position]) if position in kept else None}
            for position, (modality, _) in enumerate(seen.post.media())
        ],
        "verdict": seen.verdict,
        "harm": harm,
        "certainty": 0 if harm is None else abs(harm - 0.5),
        "created_at": now,
        "updated_at": now,
    }


def _id_digest(post_id: str | int) -> str:
    return hashlib.sha256(str(post_id).encode(errors="replace")).hexdigest()


def _among(state: State | None, post_id: str | None = None) -> list[Any]:
    conditions = [db.cases.c.state == state] if state else []
    if post_id is not None:
        having = sa.select(db.post_ids.c.case_id).where(db.post_ids.c.digest == _id_digest(post_id))
        conditions.append(db.cases.c.id.in_(having))
    return conditions
