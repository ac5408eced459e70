"""Rewrites an ONNX graph's weight multiplications to int8, with one activation scale for each token.

ONNX Runtime's own dynamic quantisation takes one scale for the whole tensor, which makes a post's score depend on the
posts beside it. A scale for each token does not, loses less to outliers, and needs no calibration data.
"""

from collections.abc import Iterable, Mapping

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
Ranges = Mapping[str, tuple[float, float]]


def quantize(model: onnx.ModelProto, *, spare_narrowing: bool, fixed: Ranges) -> None:
    """With `spare_narrowing`, the second matrix of each feed-forward block, whose input has outliers, stays float.

    An activation with a `fixed` range has one scale for good, which spares finding each token's.
    """
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    constants = dict(_CONSTANTS)
    for x, (low, high) in fixed.items():
        step = (high - low) / 255
        constants |= {f"{x}.step": np.array(step, np.float32), f"{x}.zero": np.array(round(-low / step), np.uint8)}
    nodes: list[onnx.NodeProto] = []
    rounded: set[str] = set()
    for node in graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or (spare_narrowing and weight.dims[0] > weight.dims[1]):
            nodes.append(node)
            continue
        x, y = node.input[0], node.output[0]
        grid, product = (x, y) if x in fixed else ("q", f"{y}.unit")
        if x not in rounded:
            rounded.add(x)
            nodes += [] if x in fixed else _to_unit_rows(x)
            inputs = [x if x in fixed else f"{x}.within_one", f"{grid}.step", f"{grid}.zero"]
            nodes.append(helper.make_node("QuantizeLinear", inputs, [f"{x}.int8"]))
        values = numpy_helper.to_array(weight)
        scales = np.maximum(np.abs(values).max(axis=0), 1e-12) / 127
        constants |= {f"{y}.rounded": np.rint(values / scales).astype(np.int8), f"{y}.scales": scales}
        inputs = [f"{x}.int8", f"{y}.rounded", f"{grid}.step", f"{y}.scales", f"{grid}.zero"]
        nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, [product], domain="com.microsoft"))
        nodes += [] if x in fixed else [helper.make_node("Mul", [product, f"{x}.max"], [y])]

    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    replace_nodes(graph, nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _to_unit_rows(x: str) -> list[onnx.NodeProto]:
    """Whatever a row of zeros is rounded to, it is multiplied by its maximum of 0 afterwards."""
    node = helper.make_node
    return [
        node("Abs", [x], [f"{x}.abs"]),
        node("ReduceMax", [f"{x}.abs", "q.last"], [f"{x}.max"]),
        node("Reciprocal", [f"{x}.max"], [f"{x}.inverse"]),
        node("Mul", [x, f"{x}.inverse"], [f"{x}.within_one"]),
    ]


def normalised_ranges(model: onnx.ModelProto, probes: Iterable[Mapping[str, np.ndarray]]) -> Ranges:
    """Of the layer norms' outputs. Their extremes belong to the model and hardly to its input, so noise finds them."""
    import onnxruntime

    names = [node.output[0] for node in model.graph.node if node.op_type == "LayerNormalization"]
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    session = onnxruntime.InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    found = np.array([[(each.min(), each.max()) for each in session.run(names, dict(probe))] for probe in probes])
    return {name: (min(found[:, at, 0].min(), 0), max(found[:, at, 1].max(), 1e-6)) for at, name in enumerate(names)}
