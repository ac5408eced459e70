"""What training minimises: the tasks' loss, and the options that reshape it or add to it."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from hatesift.core.sections.training import TrainSettings
from hatesift.core.tasks import Tasks
from hatesift.fusion.network import Fused

_NEIGHBOURS = 5


def task_loss(tasks: Tasks, logits: Tensor, targets: Tensor, weights: Tensor | None = None, focal: float = 0) -> Tensor:
    """Summed over posts. A missing label adds nothing. `weights` [2, keys] are those of each key's yes and no."""
    known, targets = ~targets.isnan(), targets.nan_to_num()
    total = logits.new_zeros(())
    for _, task, columns in tasks:
        own, yes = logits[:, columns], targets[:, columns]
        exclusive = task.kind == "multiclass"
        sides = [(yes, own.log_softmax(1))] if exclusive else [(yes, logsigmoid(own)), (1 - yes, logsigmoid(-own))]
        for side, (share, log_chance) in enumerate(sides):
            losses = -share * log_chance * known[:, columns]
            if focal:
                losses = losses * (1 - log_chance.exp()).clamp(min=1e-6) ** focal
            total = total + task.weight * (losses if weights is None else losses * weights[side, columns]).sum()
    return total


def class_weights(tasks: Tasks, targets: np.ndarray, power: float) -> Tensor:
    """[2, keys], scaled so that the average training post weighs 1."""
    yes = (np.nansum(targets, 0) + 1) / ((~np.isnan(targets)).sum(0) + 2)
    shares = np.stack([yes, 1 - yes])
    weights = shares**-power
    for _, task, columns in tasks:
        mass = shares[:, columns] * weights[:, columns]
        weights[:, columns] /= mass[0].sum() if task.kind == "multiclass" else mass.sum(0)
    return torch.tensor(weights, dtype=torch.float32)


def classes_of(tasks: Tasks, targets: np.ndarray) -> np.ndarray:
    """For resampling: each post's class in the deciding task, or -1 where it has no label."""
    own = targets[:, tasks.columns[tasks.deciding]]
    exclusive = tasks.by_name[tasks.deciding].kind == "multiclass"
    classes = np.nan_to_num(own).argmax(1) if exclusive else (own > 0.5).any(1)
    return np.where(np.isnan(own).all(1), -1, classes)


def smote(vectors: Tensor, targets: Tensor, classes: np.ndarray) -> tuple[Tensor, Tensor]:
    """Made-up posts that even out a batch's classes, each between a real one and a near neighbour of its class."""
    made, labels = [vectors[:0]], [targets[:0]]
    present, counts = np.unique(classes[classes >= 0], return_counts=True)
    for each, count in zip(present, counts.tolist(), strict=True):
        rows = torch.from_numpy(np.flatnonzero(classes == each)).to(vectors.device)
        own, lacking = vectors[rows], int(counts.max()) - count
        nearest = torch.cdist(own.detach(), own.detach()).argsort(1)[:, min(1, count - 1) : _NEIGHBOURS + 1]
        first = torch.randint(count, (lacking,), device=vectors.device)
        second = nearest[first, torch.randint(nearest.shape[1], (lacking,), device=vectors.device)]
        made.append(own[first].lerp(own[second], torch.rand(lacking, 1, device=vectors.device)))
        labels.append(targets[rows][first])
    return torch.cat(made), torch.cat(labels)


class Objective(nn.Module):
    weights: Tensor | None

    def __init__(
        self, tasks: Tasks, settings: TrainSettings, dim: int, targets: np.ndarray, domains: list[str]
    ) -> None:
        super().__init__()
        self._tasks, self._settings = tasks, settings
        self.register_buffer(
            "weights", class_weights(tasks, targets, settings.class_weights) if settings.class_weights else None
        )
        self._domains = {domain: index for index, domain in enumerate(domains)}
        self.adversary = (
            nn.Sequential(nn.Linear(dim, dim), nn.GELU(), nn.Linear(dim, len(domains))) if domains else None
        )

    def forward(self, fused: Fused, head: nn.Module, targets: Tensor, domains: list[str | None]) -> Tensor:
        """`fused` has one row for each post."""
        settings = self._settings

        def loss(logits: Tensor, targets: Tensor) -> Tensor:
            return task_loss(self._tasks, logits, targets, self.weights, settings.focal)

        total = loss(fused.logits, targets)
        if settings.stream_losses:
            each = targets.unsqueeze(1).expand_as(fused.alone)
            total = total + settings.stream_losses * loss(fused.alone[fused.present], each[fused.present])
        if settings.smote:
            vectors, labels = smote(fused.vector, targets, classes_of(self._tasks, targets.cpu().numpy()))
            total = total + loss(head(vectors), labels)
        if self.adversary and settings.domain:
            # The same values, whose gradient reaches the network reversed: it learns to defeat the adversary.
            vector = nn.functional.layer_norm(fused.vector, fused.vector.shape[1:])
            reversed_ = vector.detach() - settings.domain.weight * (vector - vector.detach())
            truth = torch.tensor([self._domains.get(each or "", -1) for each in domains], device=targets.device)
            total = total + cross_entropy(self.adversary(reversed_), truth, ignore_index=-1, reduction="sum")
        return total
