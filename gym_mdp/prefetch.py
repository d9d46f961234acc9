"""LLVM's prefetch hint, which Numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts loading that entry into the cache, and does nothing else."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.bitcast(address, pointer), number(0), number(3), number(1)])  # read, keep, data

    return types.void(array, index), generate


prefetch: Any = intrinsic(_prefetch)
