import asyncio

import pytest

from hatesift.fusion.live.models import LocalModels
from hatesift.fusion.live.room import Room
from hatesift.fusion.live.sender import Sender
from hatesift.fusion.live.settings import LiveSettings
from hatesift.fusion.live.source import origin_of
from hatesift.fusion.live.stream import Stream
from hatesift.fusion.live.watch import Watch


@pytest.fixture(scope="package")
def models(starter):
    return LocalModels(starter, 2)


@pytest.fixture
def streamed(models):
    """Has `feed` fill a stream, and returns the events of the room and of the sender."""

    def run(feed, models=models, live=False, **settings):
        async def main():
            room, events = Room(LiveSettings(**settings)), []
            room.members.append(events.append)
            stream = Stream(Sender(room, models, events.append, live=live))
            if asyncio.iscoroutine(fed := feed(stream)):
                await fed
            await stream.flush()
            return events

        return asyncio.run(main())

    return run


@pytest.fixture
def watched(models):
    def run(source, events=None, **settings):
        events = [] if events is None else events
        asyncio.run(Watch(origin_of(str(source), None), models, LiveSettings(**settings), events.append).run())
        return events

    return run
