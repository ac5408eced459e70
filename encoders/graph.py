"""Rewrites an exported transformer's attention into fewer, larger operations, with the same results."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def merge_attention(model: onnx.ModelProto) -> None:
    """One product gives queries, keys and values, and the attention kernel parts the heads itself."""
    graph = _Graph(model.graph)
    replaced = {node.output[0]: [node] for node in model.graph.node}
    for node in model.graph.node:
        if node.op_type == "Attention" and (merged := graph.merged(node)):
            replaced[merged[-1].output[0]] = merged
    replace_nodes(model.graph, [node for nodes in replaced.values() for node in nodes])


def replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Leaves out the nodes and weights on which no output depends."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input)
    graph.ClearField("node")
    graph.node.extend(reversed(kept))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._users = {name: node for node in graph.node for name in node.input}
        self._shapes = {each.name: each.type.tensor_type.shape.dim for each in graph.value_info}

    def _made_by(self, name: str, *kinds: str) -> list[onnx.NodeProto]:
        """The nodes that lead to `name` through their first inputs, last first, if they are of these kinds."""
        chain = []
        for kind in kinds:
            if (node := self._makers.get(name)) is None or node.op_type != kind:
                return []
            if kind == "Transpose" and list(node.attribute[0].ints) != [0, 2, 1, 3]:
                return []
            chain.append(node)
            name = node.input[0]
        return chain

    def _all_true(self, mask: str) -> bool:
        """Given no mask, transformers exports one that says "position >= 0"."""
        chain = self._made_by(mask, "Expand", "GreaterOrEqual", "Unsqueeze", "Unsqueeze", "Range")
        return bool(chain) and chain[1].input[1] == chain[-1].input[0]

    def merged(self, attention: onnx.NodeProto) -> list[onnx.NodeProto]:
        """Nodes that take the place of the one that joins the heads again. None, for any other layout."""
        chains = [self._made_by(name, "Transpose", "Reshape", "Add", "MatMul") for name in attention.input[:3]]
        turned = self._users.get(attention.output[0])
        joined = turned and self._users.get(turned.output[0])
        if not (all(chains) and joined and self._made_by(joined.output[0], "Reshape", "Transpose", "Attention")):
            return []
        sources = {chain[3].input[0] for chain in chains}
        names = [[chain[step].input[1] for chain in chains] for step in (3, 2)]
        heads = {self._shapes[name][1].dim_value for name in attention.input[:3]}
        if len(sources) > 1 or len(heads) > 1 or not self._weights.keys() >= {*names[0], *names[1]}:
            return []
        if {len(self._shapes.get(name, ())) for name in (*sources, joined.output[0])} != {3}:
            return []
        y, count = joined.output[0], heads.pop()
        for kind, own in zip(("weight", "bias"), names, strict=True):
            values = np.concatenate([numpy_helper.to_array(self._weights[name]) for name in own], axis=-1)
            self._graph.initializer.append(numpy_helper.from_array(values, f"{y}.{kind}"))
        parts = [f"{y}.{part}" for part in ("queries", "keys", "values")]
        masks = [mask for mask in attention.input[3:] if not self._all_true(mask)]
        fused = helper.make_node("Attention", [*parts, *masks], [y], q_num_heads=count, kv_num_heads=count)
        fused.attribute.extend(attention.attribute)
        return [
            helper.make_node("MatMul", [sources.pop(), f"{y}.weight"], [f"{y}.product"]),
            helper.make_node("Add", [f"{y}.product", f"{y}.bias"], [f"{y}.all"]),
            helper.make_node("Split", [f"{y}.all"], parts, axis=-1, num_outputs=3),
            fused,
        ]
