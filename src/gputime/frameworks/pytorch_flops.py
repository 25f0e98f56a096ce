"""Counts the floating-point operations of PyTorch's matrix products, convolutions and attention.

A multiplication and an addition count as two. As in PyTorch's own counter, all other operators count
as none, and a causal mask saves nothing.
"""

import ast
import re
from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

_LONGEST_INPUTS = 2000


class Flops(NamedTuple):
    operations: int
    dtype: str


class _Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


def _product(left: _Tensor, right: _Tensor, *_: Any) -> int:
    return 2 * prod(left.shape) * right.shape[-1]


def _product_with_addend(_addend: Any, left: _Tensor, right: _Tensor, *_: Any) -> int:
    return _product(left, right)


def _convolved(image: _Tensor, weight: _Tensor, strides: Any, paddings: Any, dilations: Any) -> int:
    def along(values: list[int], axis: int) -> int:
        return values[axis % len(values)]

    sides = (
        (side + 2 * along(paddings, axis) - along(dilations, axis) * (reach - 1) - 1)
        // along(strides, axis)
        + 1
        for axis, (side, reach) in enumerate(zip(image.shape[2:], weight.shape[2:], strict=True))
    )
    return 2 * image.shape[0] * prod(sides) * prod(weight.shape)


def _at_each_point(image: _Tensor, weight: _Tensor, *_: Any) -> int:
    return 2 * image.shape[0] * prod(image.shape[2:]) * prod(weight.shape)


def _convolution(image: _Tensor, weight: _Tensor, _bias: Any, *options: Any) -> int:
    strides, paddings, dilations, is_transposed = options[:4]
    if is_transposed:
        return _at_each_point(image, weight)
    return _convolved(image, weight, strides, paddings, dilations)


def _cudnn_convolution(image: _Tensor, weight: _Tensor, *options: Any) -> int:
    paddings, strides, dilations = options[:3]
    return _convolved(image, weight, strides, paddings, dilations)


def _convolution_backward(slope: _Tensor, image: _Tensor, weight: _Tensor, *options: Any) -> int:
    is_transposed, wanted = options[4], options[7]
    return _at_each_point(image if is_transposed else slope, weight) * int(sum(wanted[:2]))


def _attention(query: _Tensor, key: _Tensor, value: _Tensor, *_: Any) -> int:
    return 2 * prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])


def _attention_backward(_slope: Any, query: _Tensor, key: _Tensor, value: _Tensor, *_: Any) -> int:
    """The scores are computed again, and then come the four products of the gradients."""
    return 2 * prod(query.shape[:-1]) * key.shape[-2] * (3 * query.shape[-1] + 2 * value.shape[-1])


_FORMULAS: dict[str, Callable[..., int]] = {
    r"mm|bmm|_scaled_mm|_int_mm": _product,
    r"addmm|baddbmm|_addmm_activation": _product_with_addend,
    r"_?convolution(_overrideable)?": _convolution,
    r"cudnn_convolution": _cudnn_convolution,
    r"cudnn_convolution_transpose": _at_each_point,
    r"convolution_backward": _convolution_backward,
    r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_for_cpu)?": _attention,
    r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_for_cpu)?_backward": _attention_backward,
}
# torch.profiler also shows the operator that attention calls, whose axes are in another order.
INNER_OPERATORS = re.compile(r"aten::_(flash|efficient|cudnn)_attention_(forward|backward)")


@lru_cache(maxsize=1 << 16)
def flops_of(operator: str, inputs: str | None) -> Flops | None:
    """Returns None for an operator that has no formula, or whose inputs do not fit it.

    `inputs` is written as in the table `ranges`: `bfloat16[8,512], _, [1,1], False`.
    """
    name = operator.removeprefix("aten::")
    formula = next((each for names, each in _FORMULAS.items() if re.fullmatch(names, name)), None)
    if not formula or not (values := _parsed(inputs)):
        return None
    try:
        tensors = [each for each in values if isinstance(each, _Tensor)]
        return Flops(int(formula(*values)), tensors[min(1, len(tensors) - 1)].dtype)
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError):
        return None


def matrix_sides(inputs: str | None) -> set[int]:
    """Returns the numbers of rows and columns of the matrices among an operator's inputs."""
    tensors = (each for each in _parsed(inputs) if isinstance(each, _Tensor))
    return {side for each in tensors for side in each.shape[-2:]}


def _parsed(inputs: str | None) -> list[Any]:
    if not inputs or len(inputs) > _LONGEST_INPUTS:
        return []
    try:
        return list(_value(ast.parse(f"[{inputs}]", mode="eval").body))
    except (SyntaxError, ValueError, TypeError, ArithmeticError):
        return []


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Subscript(ast.Name(dtype), sizes):
            shape = ast.literal_eval(sizes)
            return _Tensor(dtype, tuple(map(int, shape if isinstance(shape, tuple) else [shape])))
        case ast.List(items):
            return list(map(_value, items))
        case ast.Name():
            return None
    return int(ast.literal_eval(node))
