"""Counts the floating-point operations of the convolutions and matrix products in a TensorFlow graph."""

import math
from typing import Any

# For each convolution: the places among its inputs and outputs of the kernel, and of the low-resolution tensor.
_CONVOLUTIONS = {"": (1, 2), "BackpropInput": (1, 2), "BackpropFilter": (3, 2)}


def operations(graph: Any) -> int | None:
    """Of those that the outputs need. None if it has a loop, whose length a graph does not tell."""
    used, waiting = set(), [tensor.op for tensor in graph.outputs]
    while waiting:
        if (operation := waiting.pop()) not in used:
            used.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
    return None if any(one.type.endswith("While") for one in used) else sum(map(_of_operation, used))


def _of_operation(operation: Any) -> int:
    shapes, kind = [tensor.shape for tensor in (*operation.inputs, *operation.outputs)], operation.type
    for prefix in ("Conv2D", "Conv3D", "DepthwiseConv2dNative"):
        if kind.startswith(prefix):
            kernel, low = (shapes[place] for place in _CONVOLUTIONS[kind.removeprefix(prefix).removesuffix("V2")])
            return 2 * math.prod(kernel) * math.prod(low[:-1])
    if kind in ("MatMul", "BatchMatMulV2", "BatchMatMulV3"):
        transposed = operation.get_attr("transpose_a" if kind == "MatMul" else "adj_x")
        return 2 * math.prod(shapes[2]) * shapes[0][-2 if transposed else -1]
    if kind == "Einsum" and len(shapes) == 3:
        inputs, _, output = operation.get_attr("equation").decode().partition("->")
        before, _, after = inputs.split(",")[0].partition("...")
        sizes = dict(zip(before, shapes[0], strict=False)) | dict(zip(after[::-1], shapes[0][::-1], strict=False))
        return 2 * math.prod(shapes[2]) * math.prod(size for axis, size in sizes.items() if axis not in output)
    return 0
