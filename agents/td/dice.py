"""Draws from a NumPy generator in compiled code, by way of its C interface.

Numba can take a `Generator` itself, but it converts one by running Python code, which takes 12 µs and crashes the
process if Ctrl-C arrives meanwhile.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import float64
from numba.extending import intrinsic, overload


class Dice(NamedTuple):
    """Two addresses, which are good for as long as the generator lives."""

    next_double: int
    state: int


def dice_of(rng: np.random.Generator) -> Dice:
    interface = rng.bit_generator.ctypes
    return Dice(ctypes.c_void_p.from_buffer(interface.next_double).value or 0, interface.state_address)


def roll(dice: Dice) -> float:
    """`rng.random()`."""
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(dice.next_double)(dice.state)


@intrinsic
def _call(typing_context: Any, function: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, argument = arguments
        kind = ir.FunctionType(ir.DoubleType(), [argument.type])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), [argument])

    return float64(function, state), generate


@overload(roll, strict=False)
def _compiled_roll(dice: Any) -> Any:
    return lambda dice: _call(dice.next_double, dice.state)  # type: ignore[call-arg]
