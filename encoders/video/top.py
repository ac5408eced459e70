"""The trainable video encoder, over the image backbone's vectors of frames in time order."""

from torch import Tensor, nn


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
