"""A user's own classes, as docs/recipes.md shows them."""

from torch import nn


class Filters(nn.Module):
    def __init__(self, width, units, dropout):
        super().__init__()
        self.layer, self.dim = nn.Linear(width, units), units

    def forward(self, states, mask):
        return self.layer(states).relu()


class Strongest(nn.Module):
    def __init__(self, settings, streams):
        super().__init__()

    def forward(self, streams):
        return sum((tokens * shares[..., None]).amax(1) for tokens, shares in streams.values())
