"""Rewrites an ONNX graph's weight multiplications to int8, with one activation scale for each token.

ONNX Runtime's own dynamic quantisation takes one scale for the whole tensor, which makes a post's score depend on the
posts beside it. A scale for each token does not, loses less to outliers, and needs no calibration data.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hatesift.encoders.graph import replace_nodes

# Unsigned activations against signed weights is the pairing that x86 multiplies fastest.
_CONSTANTS: dict[str, np.ndarray] = {
    "q.zero": np.array(128, np.uint8),
    "q.step": np.array(1 / 127, np.float32),
    "q.last": np.array([-1], np.int64),
}


def quantize(model: onnx.ModelProto, *, spare_narrowing: bool) -> None:
    """With `spare_narrowing`, the second matrix of each feed-forward block, whose input has outliers, stays float."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    constants = dict(_CONSTANTS)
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
        constants |= {f"{y}.rounded": np.rint(values / scales).astype(np.int8), f"{y}.scales": scales}
        inputs = [f"{x}.int8", f"{y}.rounded", "q.step", f"{y}.scales", "q.zero"]
        nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, [f"{y}.unit"], domain="com.microsoft"))
        nodes.append(helper.make_node("Mul", [f"{y}.unit", f"{x}.max"], [y]))

    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    replace_nodes(graph, nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _round_rows(x: str) -> list[onnx.NodeProto]:
    """Nodes that give `x.int8`, in 127ths of `x.max`. Whatever a row of zeros becomes, its maximum cancels it."""
    node = helper.make_node
    return [
        node("Abs", [x], [f"{x}.abs"]),
        node("ReduceMax", [f"{x}.abs", "q.last"], [f"{x}.max"]),
        node("Reciprocal", [f"{x}.max"], [f"{x}.inverse"]),
        node("Mul", [x, f"{x}.inverse"], [f"{x}.within_one"]),
        node("QuantizeLinear", [f"{x}.within_one", "q.step", "q.zero"], [f"{x}.int8"]),
    ]
