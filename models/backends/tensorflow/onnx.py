"""A generator as an ONNX file, which runs without TensorFlow. Noise is an input, and the horizon is fixed."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import tf_loader, tfonnx

from foreframe.models import backends
from foreframe.models.backends.tensorflow.serving import in_data_units, normalised
from foreframe.models.forecast import Forecaster
from foreframe.models.rollout import Rollout
from foreframe.utils.clip import Tensor
from foreframe.utils.errors import UserError

_OPSET = 18


def convert(
    forecaster: Forecaster, *, size: tuple[int, int], horizon: int, actions: bool, offset: Sequence[float] | None = None
) -> tuple[bytes, dict[str, tuple[int, ...]]]:
    """The file's content, and the shape of each input after its first axis."""
    layout, generator = forecaster.layout, forecaster.generator
    shapes = {"context": (layout.context, *size, layout.channels), "noise": (horizon, *generator.noise_shape(*size))}
    if layout.vectors or layout.maps:
        row = (layout.vectors,) if layout.vectors else (*size, layout.maps)
        shapes["conditioning"] = (layout.context + horizon - actions, *row)

    def run(context: Tensor, noise: Tensor, conditioning: Tensor = None) -> dict[str, Tensor]:
        context = tf.cast(context - tf.constant(offset, tf.float64), tf.float32) if offset else context
        clip = normalised(forecaster, context, conditioning, actions=actions)
        frames = in_data_units(forecaster, Rollout(generator, clip).draw(noise)[:, None], context)[:, 0]
        return {"frames": tf.cast(frames, tf.float64) + tf.constant(offset, tf.float64) if offset else frames}

    types: dict[str, Any] = dict.fromkeys(shapes, tf.float32) | ({"context": tf.float64} if offset else {})
    signature = [tf.TensorSpec((None, *shape), types[name], name) for name, shape in shapes.items()]
    with backends.plain():
        return _converted(tf.function(run, autograph=False).get_concrete_function(*signature), list(shapes)), shapes


def _converted(function: Any, names: list[str]) -> bytes:
    """tf2onnx's own optimisers are left out: they take minutes on an unrolled forecast, and a runtime has its own."""
    inputs, outputs = [f"{name}:0" for name in names], [function.outputs[0].name]
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # What it cannot convert is reported below.
    frozen = tf_loader.from_function(function, inputs, outputs)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
        converted = tfonnx.process_tf_graph(
            graph,
            continue_on_error=True,
            opset=_OPSET,
            custom_op_handlers={name: (_rewrite, []) for name in ("Log1p", "Expm1", "Erfc", "SelectV2")},
            input_names=inputs,
            output_names=outputs,
            tensors_to_rename=dict(zip([*inputs, *outputs], [*names, "frames"], strict=True)),
        )
    converted.delete_unused_nodes(converted.outputs)
    model = converted.make_model("Foreframe")
    if unknown := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type, _OPSET)}):
        raise UserError(f"This model uses {', '.join(unknown)}, which ONNX lacks. Export a SavedModel instead.")
    return model.SerializeToString()


def _rewrite(graph: Any, node: Any, *_: Any) -> None:
    """For operations that tf2onnx lacks, and for a choice, which it makes by a product that lets NaN through."""
    if node.type == "SelectV2":
        node.type = "Where"
        return
    x, one = node.input[0], graph.make_const(f"{node.name}/one", np.array(1, "float32")).output[0]
    if node.type == "Log1p":
        node.type, inputs = "Log", graph.make_node("Add", [x, one]).output
    elif node.type == "Expm1":
        node.type, inputs = "Sub", [*graph.make_node("Exp", [x]).output, one]
    else:
        node.type, inputs = "Sub", [one, *graph.make_node("Erf", [x]).output]
    graph.replace_inputs(node, inputs)
