"""Rewrites an ONNX graph's weight multiplications to int8, with one activation scale for each token.

ONNX Runtime's own dynamic quantisation takes one scale for the whole tensor, which makes a post's score depend on the
posts beside it. A scale for each token does not, loses less to outliers, and needs no calibration data.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Unsigned activations against signed weights is the pairing that x86 multiplies fastest.
_ZERO_POINT = 128
_CONSTANTS: dict[str, np.ndarray] = {
    "q.zero": np.array(_ZERO_POINT, np.uint8),
    "q.one": np.array(1, np.float32),
    "q.step": np.array(1 / 127, np.float32),
    "q.tiny": np.array(1e-12, np.float32),
    "q.last": np.array([-1], np.int64),
}


def quantize(model: onnx.ModelProto, *, spare_narrowing: bool) -> None:
    """With `spare_narrowing`, the second matrix of each feed-forward block, whose input has outliers, stays float."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    nodes: list[onnx.NodeProto] = []
    rounded: set[str] = set()
    for node in graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or (spare_narrowing and weight.dims[0] > weight.dims[1]):
            nodes.append(node)
            continue
        x, y = node.input[0], node.output[0]
        if x not in rounded:
            rounded.add(x)
            nodes += _round_rows(x)
        values = numpy_helper.to_array(weight)
        scales = np.maximum(np.abs(values).max(axis=0), 1e-12) / 127
        graph.initializer.append(numpy_helper.from_array(np.rint(values / scales).astype(np.int8), f"{y}.weight"))
        graph.initializer.append(numpy_helper.from_array(scales.astype(np.float32), f"{y}.scales"))
        inputs = [f"{x}.int8", f"{y}.weight", "q.one", f"{y}.scales", "q.zero"]
        nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, [f"{y}.unit"], domain="com.microsoft"))
        nodes.append(helper.make_node("Mul", [f"{y}.unit", f"{x}.scale"], [y]))

    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items())
    graph.ClearField("node")
    graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _round_rows(x: str) -> list[onnx.NodeProto]:
    """Nodes that give `x.int8` and `x.scale`, whose product is nearly `x`."""
    node = helper.make_node
    return [
        node("Abs", [x], [f"{x}.abs"]),
        node("ReduceMax", [f"{x}.abs", "q.last"], [f"{x}.max"]),
        node("Max", [f"{x}.max", "q.tiny"], [f"{x}.range"]),
        node("Mul", [f"{x}.range", "q.step"], [f"{x}.scale"]),
        node("Reciprocal", [f"{x}.scale"], [f"{x}.inverse"]),
        node("Mul", [x, f"{x}.inverse"], [f"{x}.unit"]),
        node("QuantizeLinear", [f"{x}.unit", "q.one", "q.zero"], [f"{x}.int8"]),
    ]
