"""The neural training loop. Ray Train's workers run it side by side, and each tuning trial runs it alone."""

import ctypes
import json
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import MAX_LABELS, Tasks
from hatesift.encoders.runtime import avoid_planned_attention
from hatesift.fusion.windows import Words
from hatesift.pipelines.evaluation.metrics import mean_auroc
from hatesift.pipelines.training.augment import augment
from hatesift.pipelines.training.examples import Example, Examples, buffers
from hatesift.pipelines.training.losses import Objective, classes_of, task_loss
from hatesift.pipelines.training.network import Laid, Trainable
from hatesift.pipelines.training.split import TRAIN, VALIDATION

STATE, WIDTHS = "state.pt", "widths.json"
# Batches are drawn from runs of this many that are sorted by length, which leaves little padding.
_BUCKET_BATCHES = 100
# A step learns from at most this many windows of a post, drawn afresh each epoch, to bound its memory.
_MOST_WINDOWS = 16
# Batches of many shapes leave gigabytes of holes in the heap, which glibc gives back only when asked.
_TRIM, _TRIM_EVERY = getattr(ctypes.CDLL(None), "malloc_trim", None), 25
_SCORING_BATCH, _COUNTED_POSTS = 64, 1_000_000


@dataclass
class Progress:
    epoch: int = 0
    best_epoch: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)


class _WithLoss(torch.nn.Module):
    """One module for all that has weights, since workers average the gradients of one."""

    def __init__(self, network: Trainable, examples: Examples) -> None:
        super().__init__()
        settings = network.recipe.train
        drawn = islice(examples.stream(TRAIN, [0]), _COUNTED_POSTS if settings.class_weights else 0)
        targets = np.array([each.target for each in drawn])
        domains = sorted({each.domain for each in examples.stream(TRAIN) if each.domain}) if settings.domain else []
        if settings.domain and not 2 <= len(domains) <= MAX_LABELS:
            raise InputError(
                f"train.domain needs 2 to {MAX_LABELS} domains, and the training rows have {len(domains)}."
            )
        self.network = network
        self.objective = Objective(network.tasks, settings, network.fusion.head.in_features, targets, domains)

    def forward(self, batch: list[Laid], targets: torch.Tensor) -> torch.Tensor:
        fused, rationale_loss = self.network(batch)
        with torch.autocast(targets.device.type, enabled=False):
            return (
                self.objective(fused, self.network.fusion.head, targets, [each.domain for each, _ in batch])
                + rationale_loss
            )


class Trainer:
    def __init__(self, recipe: Recipe, examples: Examples, device: torch.device) -> None:
        self._recipe, self._settings, self._examples, self._device = recipe, recipe.train, examples, device
        shared = distributed.is_available() and distributed.is_initialized()
        self._rank, self._world = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
        torch.manual_seed(self._settings.seed)
        self.network = Trainable.start(recipe, examples, device)
        self._whole = _WithLoss(self.network, examples).to(device)
        self._weights = {name: weight for name, weight in self._whole.named_parameters() if weight.requires_grad}
        self._forward: torch.nn.Module = self._whole
        if self._world > 1:
            # A batch with no text, say, leaves the text encoder without gradients.
            self._forward = torch.nn.parallel.DistributedDataParallel(
                self._whole, find_unused_parameters=True, broadcast_buffers=False
            )
        # Workers share one batch, so that their number changes the speed and not what is learned.
        self._batch_size = max(1, self._settings.batch_size // self._world)
        self._steps = math.ceil(examples.per_epoch() // self._world / self._batch_size)
        self._optimizer = self._make_optimizer()
        avoid_planned_attention()
        self._half = _half_precision(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._half == torch.float16)
        self.progress = Progress()

    def _make_optimizer(self) -> torch.optim.Optimizer:
        groups: dict[tuple[float, float], list[torch.Tensor]] = {}
        for name, weight in self._weights.items():
            pretrained = ".backbone." in name and "lora_" not in name
            rate = self._settings.backbone_learning_rate if pretrained else self._settings.learning_rate
            groups.setdefault((rate, self._settings.weight_decay if weight.ndim > 1 else 0.0), []).append(weight)
        options = [{"params": each, "peak": rate, "weight_decay": decay} for (rate, decay), each in groups.items()]
        return (torch.optim.AdamW if self._settings.optimizer == "adamw" else torch.optim.Adam)(options, fused=True)

    def epochs(self) -> Iterator[dict[str, float]]:
        """Trains until the last epoch or until validation stops improving, and yields each epoch's figures."""
        progress = self.progress
        while not self.finished:
            train_loss = self._train_epoch()
            loss, auroc = self._validate()
            progress.epoch += 1
            score = self._settings.score(auroc, loss)
            if score > progress.best_score or not progress.best_weights:
                progress.best_epoch, progress.best_score = progress.epoch, score
                progress.best_weights = {name: each.detach().cpu().clone() for name, each in self._weights.items()}
            yield {
                "epoch": progress.epoch,
                "train/loss": train_loss,
                "epoch/loss": loss,
                "epoch/auroc": auroc,
                "score": score,
            }

    @property
    def finished(self) -> bool:
        progress = self.progress
        return (
            progress.epoch >= self._settings.epochs or progress.epoch - progress.best_epoch >= self._settings.patience
        )

    def _train_epoch(self) -> float:
        self.network.train()
        seed = [self._settings.seed, self.progress.epoch]
        chance = random.Random(str([*seed, self._rank]))
        torch.manual_seed(chance.getrandbits(63))
        total, posts, step = 0.0, 0, self.progress.epoch * self._steps
        for held in buffers(self._examples.stream(TRAIN, seed, self._rank, self._world), self._batch_size):
            chance.shuffle(held)
            held = _balanced(self.network.tasks, held, chance) if self._settings.balanced_sampling else held
            laid = self.network.lay_out(augment(held, self._settings.augment, chance))
            for batch in _bucketed(laid, self._batch_size, chance):
                total += self._step(batch, step, chance)
                posts += len(batch)
                step += 1
                if step % _TRIM_EVERY == 0 and _TRIM:
                    _TRIM(0)
        return total / max(posts, 1)

    def _step(self, batch: list[Laid], step: int, chance: random.Random) -> float:
        last = self._steps * self._settings.epochs
        rising = max(1.0, self._settings.warmup * last)
        falling = (last - step) / max(1.0, last - rising) if self._settings.schedule == "linear" else 1
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * min((step + 1) / rising, falling, 1)
        # A post with nothing to judge keeps its place, as an empty window, so that all workers take the same steps.
        sampled = [(each, chance.sample(windows, min(len(windows), _MOST_WINDOWS)) or [[]]) for each, windows in batch]
        targets = np.array([self._target(each) if windows else each.target * np.nan for each, windows in batch])
        with torch.autocast(self._device.type, self._half, enabled=self._half is not None):
            loss = self._forward(sampled, torch.from_numpy(targets).to(self._device))
        self._scaler.scale(loss / self._batch_size).backward()
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return loss.item()

    def _target(self, example: Example) -> np.ndarray:
        if example.teacher is None or not self._settings.teacher:
            return example.target
        share = self._settings.teacher.share
        return np.where(
            np.isnan(example.target), example.teacher, share * example.teacher + (1 - share) * example.target
        )

    def _validate(self) -> tuple[float, float]:
        own = []
        for held in buffers(self._examples.stream(VALIDATION, None, self._rank, self._world)):
            with torch.autocast(self._device.type, self._half, enabled=self._half is not None):
                judged, logits = score(self.network, held)
            own += [(example.target, row) for example, row in zip(judged, logits, strict=True)]
        parts: list[Any] = [own] * self._world
        if self._world > 1:
            distributed.all_gather_object(parts, own)
        pairs = [pair for part in parts for pair in part]
        if not pairs:
            raise InputError("The validation rows hold nothing that this recipe reads.")
        targets, logits = map(np.array, zip(*pairs, strict=True))
        loss = task_loss(self.network.tasks, torch.from_numpy(logits), torch.from_numpy(targets)).item() / len(pairs)
        return loss, mean_auroc(self.network.tasks, self.network.tasks.probabilities(logits), targets)

    def save_checkpoint(self, folder: Path) -> None:
        weights = {name: weight.detach() for name, weight in self._weights.items()}
        state = {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}
        torch.save({**state, "weights": weights, "progress": vars(self.progress)}, folder / STATE)

    def load_checkpoint(self, folder: Path) -> None:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True)
        self._whole.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # Empty if it comes from a device that needs none.
            self._scaler.load_state_dict(state["scaler"])
        self.progress = Progress(**state["progress"])

    def save_best(self, folder: Path) -> None:
        """Writes the best epoch's weights. This ends training."""
        self._whole.load_state_dict(self.progress.best_weights, strict=False)
        self.network.save(folder)
        (folder / WIDTHS).write_text(json.dumps(self.network.widths))


@torch.no_grad()
def score(network: Trainable, examples: Sequence[Example]) -> tuple[list[Example], np.ndarray]:
    """The examples that hold something to judge, in order, and their logits."""
    network.eval()
    laid = [each for each in network.lay_out(examples) if each[1]]
    logits = np.zeros((len(laid), len(network.tasks.keys)), np.float32)
    order = sorted(range(len(laid)), key=lambda index: _length(laid[index]))
    while order:
        batch, windows = [], 0
        while order and windows < _SCORING_BATCH:
            batch.append(order.pop())
            windows += len(laid[batch[-1]][1])
        logits[batch] = network([laid[index] for index in batch])[0].logits.cpu().numpy()
    return [example for example, _ in laid], logits


def _balanced(tasks: Tasks, examples: list[Example], chance: random.Random) -> list[Example]:
    """As many examples, drawn so that each class is as likely as the others."""
    _, kind, counts = np.unique(classes_of(tasks, np.array([each.target for each in examples])), False, True, True)
    return chance.choices(examples, (1 / counts[kind]).tolist(), k=len(examples))


def _length(laid: Laid) -> int:
    items = (item for window in laid[1] for item in window)
    return max((len(item.window.ids) if isinstance(item, Words) else item.steps for item in items), default=0)


def _bucketed(laid: list[Laid], size: int, chance: random.Random) -> list[list[Laid]]:
    # Sorting pays only where padding is dear. Otherwise it would just part one modality's posts from another's.
    dear = any(isinstance(item, Words) and item.window.ids for _, windows in laid[:100] for w in windows for item in w)
    batches = []
    for start in range(0, len(laid), size * _BUCKET_BATCHES):
        run = laid[start : start + size * _BUCKET_BATCHES]
        if dear:
            run.sort(key=lambda each: (_length(each), len(each[1])))
        batches += [run[at : at + size] for at in range(0, len(run), size)]
    chance.shuffle(batches)
    return batches


def _half_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    abilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else None
