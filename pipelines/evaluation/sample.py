"""An even sample of a stream whose length is not known."""

import random


class Sample[T]:
    def __init__(self, most: int) -> None:
        self.items: list[T] = []
        self._most, self._seen, self._chance = most, 0, random.Random(0)

    def add(self, item: T) -> None:
        self._seen += 1
        if len(self.items) < self._most:
            self.items.append(item)
        elif (slot := self._chance.randrange(self._seen)) < self._most:
            self.items[slot] = item
