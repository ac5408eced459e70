"""The trainable video encoders, over the image backbone's vectors of frames in time order."""

from torch import Tensor, nn

from hatesift.encoders.recurrent import Recurrent, masked_mean


class FramesTop(nn.Module):
    """A convolution over neighbouring frames, which sees their order, then attention to the frames that matter."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, dim))
        self.motion = nn.Conv1d(dim, dim, kernel_size=3, padding=1)
        self.attend = nn.Linear(dim, 1)

    def forward(self, frames: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Maps [windows, frames, width] to one token each, [windows, 1, dim], and its mask. False is padding."""
        keep = mask.unsqueeze(-1)
        frames = self.project(frames) * keep
        frames = frames + nn.functional.gelu(self.motion(frames.transpose(1, 2)).transpose(1, 2))
        weights = self.attend(frames).masked_fill(~keep, -1e4).softmax(1)
        return (frames * weights).sum(1, keepdim=True), mask[:, :1]


class BiLstmTop(nn.Module):
    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, dim))
        self.lstm = Recurrent(nn.LSTM, dim, dim, both_ways=True)
        self.out = nn.Linear(self.lstm.dim, dim)

    def forward(self, frames: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.out(masked_mean(self.lstm(self.project(frames), mask), mask)).unsqueeze(1), mask[:, :1]


class TcnTop(nn.Module):
    """A temporal convolutional network: causal, dilated and residual."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, dim))
        self.layers = nn.ModuleList(
            nn.Sequential(nn.ZeroPad1d((2 * gap, 0)), nn.Conv1d(dim, dim, 3, dilation=gap), nn.GELU())
            for gap in (1, 2, 4)
        )

    def forward(self, frames: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        frames = self.project(frames).transpose(1, 2)
        for layer in self.layers:
            frames = frames + layer(frames)
        return masked_mean(frames.transpose(1, 2), mask).unsqueeze(1), mask[:, :1]
