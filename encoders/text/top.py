"""Trainable layers over tokens. Each maps [windows, tokens, width] and a mask, or None, to [windows, tokens, dim]."""

import torch
from torch import Tensor, nn

from hatesift.encoders.recurrent import Recurrent


class BiLstm(nn.Module):
    def __init__(self, width: int, units: int, dropout: float) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.lstm = Recurrent(nn.LSTM, width, units, both_ways=True)
        self.dim = self.lstm.dim

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        return self.lstm(self.drop(states), mask)


class CnnLstm(nn.Module):
    """Filters over runs of two, three and four tokens, and an LSTM over what they find."""

    def __init__(self, width: int, units: int, dropout: float) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.grams = nn.ModuleList(
            nn.Sequential(nn.ZeroPad1d((size - 1, 0)), nn.Conv1d(width, units // 2 + 1, size), nn.ReLU())
            for size in (2, 3, 4)
        )
        self.lstm = Recurrent(nn.LSTM, 3 * (units // 2 + 1), units, both_ways=False)
        self.dim = units

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        # Both look only backwards, so the padding at the end reaches no real token.
        states = self.drop(states).transpose(1, 2)
        return self.lstm(torch.cat([gram(states) for gram in self.grams], 1).transpose(1, 2), mask)
