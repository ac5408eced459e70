"""Judges one sender's chat lines, alone and as the end of what their author began."""

import asyncio
import time
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from hatesift.core.post import Post, Text
from hatesift.fusion.live.events import event
from hatesift.fusion.live.room import Said, tail_of
from hatesift.fusion.live.sender import Sender, cause_of

_LONGEST_NAME = 200


class ChatLine(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["chat"] = "chat"
    text: Text
    id: Text | StrictInt | None = None
    author: Text | StrictInt | None = None
    language: Text | None = Field(None, max_length=35)
    draft: bool = False


class Chat:
    def __init__(self, sender: Sender) -> None:
        self._sender, self._room, self._settings = sender, sender.room, sender.room.settings
        self.pending: set[asyncio.Task[None]] = set()

    def add(self, line: ChatLine) -> None:
        """The line enters the room now, so that the next has it as context without waiting for its verdict."""
        if max(len(str(line.id)), len(str(line.author))) > _LONGEST_NAME:
            return self._refuse(None, "too_large", f"An id or an author may have {_LONGEST_NAME} characters.")
        if len(line.text) > (limit := self._settings.max_chat_chars):
            return self._refuse(line.id, "too_large", f"The line is over {limit:,} characters (max_chat_chars).")
        if len(self.pending) >= self._settings.max_pending_lines:
            return self._refuse(line.id, "overloaded", "Too many lines are waiting. Send this one again shortly.")
        now = time.monotonic()
        said = Said(line.text, (now, now), line.id)
        author = f"member {self._sender.member}" if line.author is None else f"author {line.author}"
        earlier = self._room.leading_to(said, author) if line.text.strip() else []
        posts = [Post(id=line.id, text=line.text, language=line.language, context=self._room.context([]))]
        if earlier:
            text = " ".join([*(tail_of(each.text) for each in earlier), line.text])
            posts.append(Post(id=line.id, text=text, language=line.language, context=self._room.context(earlier)))
        before = None
        if not line.draft:
            self._room.remember(said, author)
            before, turn = self._room.take_turn()
        task = asyncio.create_task(self._judge(line, said, earlier, posts, before))
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)
        if not line.draft:
            task.add_done_callback(lambda _: turn.set_result(None))
        return None

    async def drained(self) -> None:
        if self.pending:
            await asyncio.wait(self.pending)

    async def _judge(
        self, line: ChatLine, said: Said, earlier: list[Said], posts: list[Post], before: asyncio.Future[None] | None
    ) -> None:
        sender = self._sender
        try:
            own, *joined = await sender.models.detect(posts, sender.explain, line.draft)
        except Exception as error:
            self._refuse(line.id, getattr(error, "code", "internal"), cause_of(error))
            return
        finally:
            if before and not before.done():
                await asyncio.wait([before])
        fields: dict[str, Any] = {"kind": "chat", "id": line.id, "author": line.author, "text": line.text}
        fields |= {"verdict": own, "lag_s": time.monotonic() - said.time_s[0]}
        whole = {}
        # An earlier line may have raised its own alert since this one was joined to it.
        alerted = self._settings.alerts(own) or any(each.alerted for each in earlier)
        if joined and self._settings.alerts(joined[0]) and not alerted:
            ids = [each.id for each in (*earlier, said)]
            whole = {"verdict": joined[0], "text": posts[1].text, "joined": True, "ids": ids}
        if line.draft:
            sender.reply(event("verdict", member=sender.member, **fields | whole | {"kind": "draft"}))
            return
        sender.publish("verdict", **fields)
        if whole or self._settings.alerts(own):
            said.alerted = True
            sender.publish("alert", **fields | whole)

    def _refuse(self, id: str | int | None, code: str, message: str) -> None:
        self._sender.reply(event("error", code=code, message=message, id=id))
