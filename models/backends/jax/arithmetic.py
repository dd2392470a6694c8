"""Counts the floating-point operations of the convolutions and matrix products in a JAX program."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params


def operations(program: Any) -> int:
    """Of a jaxpr, with each loop counted as often as it runs."""
    total = 0
    for equation in program.eqns:
        name, settings = equation.primitive.name, equation.params
        if name == "dot_general":
            summed = math.prod(equation.invars[0].aval.shape[axis] for axis in settings["dimension_numbers"][0][0])
            total += 2 * equation.outvars[0].aval.size * summed
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            taps = kernel.size // kernel.shape[settings["dimension_numbers"].rhs_spec[0]]
            # The zeros that a transposed convolution puts between its pixels are no work.
            total += 2 * equation.outvars[0].aval.size * taps // math.prod(settings["lhs_dilation"])
        else:
            total += settings.get("length", 1) * sum(map(operations, jaxprs_in_params(settings)))
    return total
