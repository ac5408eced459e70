"""Runs a trained module fast: compiled by ONNX Runtime on CPUs, and in half precision on GPUs.

On a CPU, callers pass arrays without padding, so that a post's numbers never depend on the posts beside it.
"""

import logging
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hatesift.core.settings import Precision

if TYPE_CHECKING:
    import torch

# Takes named arrays, and returns the module's outputs in float32.
Runner = Callable[[Mapping[str, np.ndarray]], list[np.ndarray]]
# Part of every compiled graph's key. Raise it when the same weights would compile to another graph.
GRAPH_VERSION = 2


@cache
def has_gpu() -> bool:
    # Importing torch takes seconds, which a machine without the driver need not pay.
    if not (Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi")):
        return False
    import torch

    return torch.cuda.is_available()


@cache
def has_vnni() -> bool:
    """False where the system does not say."""
    info = Path("/proc/cpuinfo")
    return info.exists() and not {"avx512_vnni", "avx_vnni"}.isdisjoint(info.read_text().split())


def device() -> str:
    return "cuda" if has_gpu() else "cpu"


def export(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    free_axes: Mapping[str, Sequence[int]],
    precision: Precision,
    path: Path,
) -> None:
    """Writes `module` as an ONNX graph whose inputs may have any size along `free_axes`."""
    import onnx
    import torch

    from hatesift.encoders.graph import merge_attention
    from hatesift.encoders.quantize import quantize

    shapes = {name: dict.fromkeys(free_axes[name], torch.export.Dim.DYNAMIC) for name in example}
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(), kwargs=dict(example), dynamic_shapes=shapes, opset_version=23, verbose=False
        )
    assert program is not None
    graph = program.model_proto
    merge_attention(graph)
    if precision != "fp32":
        quantize(graph, spare_narrowing=precision == "mixed")
    # Weights beside the graph are mapped, not parsed, and may pass protobuf's 2 GB.
    onnx.save(graph, path, save_as_external_data=True, location=f"{path.name}.data")


def compiled(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Spinning threads would take the cores that other replicas and decoders share.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not has_vnni():
        # The default int8 product overflows on such an x86. With VNNI it is exact, and this would only slow it.
        options.add_session_config_entry("session.x64quantprecision", "1")
    # The fused kernel is several times slower than the two operations that it replaces.
    session = onnxruntime.InferenceSession(
        path, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )
    return lambda inputs: session.run(None, dict(inputs))


def avoid_planned_attention() -> None:
    """cuDNN's attention builds a plan for each shape that it meets, and posts come in all lengths."""
    import torch

    torch.backends.cuda.enable_cudnn_sdp(False)


def eager(module: torch.nn.Module, device: str, *, fetch: bool = True) -> Runner:
    """Runs `module` in torch, in half precision on a GPU. Without `fetch`, its outputs stay there."""
    import torch

    avoid_planned_attention()
    # With its number, since each thread has its own idea of which GPU "cuda" is.
    place = next(module.to(device).eval().parameters()).device

    def run(inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        tensors = {name: torch.as_tensor(array, device=place) for name, array in inputs.items()}
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=device != "cpu"):
            outputs = module(**tensors)
        outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
        return [output.float().cpu().numpy() for output in outputs] if fetch else outputs

    return run


def same_shape_batches(shapes: Sequence[Hashable], size: Callable[[int], int]) -> Iterator[list[int]]:
    """Groups the indices of equal shapes, so that no batch needs padding. `size` gives an item's batch size."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, shape in enumerate(shapes):
        groups[shape].append(index)
    for indices in groups.values():
        step = max(1, size(indices[0]))
        for start in range(0, len(indices), step):
            yield indices[start : start + step]
