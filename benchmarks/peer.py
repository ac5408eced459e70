"""The peer: Detoxify's `unitary/toxic-bert`, as it comes and in its strongest form, in Python and behind FastAPI."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastapi import FastAPI
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from hatesift.core.environment import cores
from hatesift.core.settings import Backbone
from hatesift.encoders import hub, runtime

NAME = "unitary/toxic-bert"
BATCH = 32


class ToxicBert:
    """`form` is `torch` (float32), `bf16` or `int8` (ONNX Runtime: fused attention, dynamic quantisation)."""

    def __init__(self, form: str = "torch") -> None:
        folder = hub.fetch(Backbone(backbone=NAME))
        self._form, self._tokenizer = form, AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForSequenceClassification.from_pretrained(folder).eval()
        self.labels = list(self._model.config.id2label.values())
        if form == "int8":
            # With the same session options as hatesift's own graphs.
            self._run = runtime.compiled(hub.made_once("peer", NAME, self._export) / "int8.onnx", cores())

    def _export(self, folder: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        example = {name: torch.ones(2, 9, dtype=torch.long) for name in ("input_ids", "attention_mask")}
        shapes = {name: {0: "batch", 1: "tokens"} for name in example}
        program = torch.onnx.export(self._model, kwargs=example, dynamic_shapes=shapes, opset_version=23, verbose=False)
        graph = program.model_proto
        graph.graph.ClearField("value_info")
        quantize_dynamic(graph, folder / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, labels], from length-sorted batches."""
        ids = self._tokenizer(list(texts), truncation=True)["input_ids"]
        order = np.argsort([len(each) for each in ids])
        logits = np.zeros((len(ids), len(self.labels)))
        for start in range(0, len(ids), BATCH):
            rows = order[start : start + BATCH]
            batch = self._tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
            if self._form == "int8":
                logits[rows] = self._run({name: each.numpy() for name, each in batch.items()})[0]
                continue
            with torch.inference_mode(), torch.autocast("cpu", enabled=self._form == "bf16"):
                logits[rows] = self._model(**batch).logits.float().numpy()
        return 1 / (1 + np.exp(-logits))


def plain_app() -> FastAPI:
    app, model = FastAPI(), ToxicBert()

    @app.post("/v1/detect")
    def detect(post: dict[str, Any]) -> list[float]:
        return model.scores([post["text"]])[0].tolist()

    return app


def batched_app() -> FastAPI:
    """Judges together whatever arrived while the last batch ran."""
    app, model, busy = FastAPI(), ToxicBert("int8"), asyncio.Lock()
    waiting: list[tuple[str, asyncio.Future[list[float]]]] = []

    @app.post("/v1/detect")
    async def detect(post: dict[str, Any]) -> list[float]:
        waiting.append((post["text"], answer := asyncio.get_running_loop().create_future()))
        async with busy:
            if not answer.done():
                batch, waiting[:] = waiting[:], []
                scores = await asyncio.to_thread(model.scores, [text for text, _ in batch])
                for (_, each), row in zip(batch, scores, strict=True):
                    each.set_result(row.tolist())
        return await answer

    return app
