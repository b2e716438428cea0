"""The `where` key: arithmetic and comparisons over the whole grid at once, without `eval`."""

import ast
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine.errors import InputError, suggest

_MAX_LENGTH = 2000
_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_COMPARISONS: dict[type, Any] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_UNKNOWN = 0.5  # with false 0 and true 1, `and` is the minimum and `or` the maximum
_CONSTANTS = {"true": 1.0, "false": 0.0, "inf": np.inf}


def evaluate(condition: str, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """Which cells meet `condition`. Columns broadcast together, and hold NaN or "" where unset."""
    try:
        if len(condition) > _MAX_LENGTH:
            raise InputError(f"it is longer than {_MAX_LENGTH} characters.")
        with np.errstate(all="ignore"):
            truth = _truth(ast.parse(condition.strip(), mode="eval").body, columns)
        if (truth == _UNKNOWN).any():
            raise InputError(
                "some cells lack a value that it needs, or it gives 0/0 there. Test the case first, as in "
                "\"technique != 'A' or x > 1\"."
            )
    except (SyntaxError, RecursionError, OverflowError):
        raise InputError(f'where = {condition!r} is not a condition such as "n >= 10 * m".') from None
    except InputError as error:
        raise InputError(f"where = {condition!r} is not valid: {error}") from None
    return truth == 1


def _truth(node: ast.expr, columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    match node:
        case ast.BoolOp(op, parts):
            join = np.minimum if isinstance(op, ast.And) else np.maximum
            return functools.reduce(join, (_truth(part, columns) for part in parts))
        case ast.UnaryOp(ast.Not(), operand):
            return 1 - _truth(operand, columns)
        case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
            terms = [_value(term, columns) for term in (left, *others)]
            return functools.reduce(np.minimum, map(_compare, ops, terms, terms[1:]))
        case ast.Name():
            return _compare(ast.NotEq(), _value(node, columns), np.array(0.0))
    raise InputError(f"'{ast.unparse(node)}' is not a comparison. Use == != < <= > >=, and, or, not.")


def _compare(op: ast.cmpop, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    if left.dtype.kind != right.dtype.kind:
        raise InputError("it compares text with a number.")
    if left.dtype.kind == "U":
        unset = (left == "") | (right == "")
    else:
        unset = np.isnan(left) | np.isnan(right)
        left = np.where(np.isclose(left, right, rtol=1e-14, atol=0), right, left)  # 0.1 + 0.2 is 0.3
    return np.where(unset, _UNKNOWN, _COMPARISONS[type(op)](left, right))


def _value(node: ast.expr, columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    match node:
        case ast.Constant(str() as text):
            return np.array(text)
        case ast.Constant(int() | float() as number):
            return np.array(float(number))
        case ast.Name(name) if name in columns or name in _CONSTANTS:
            return np.asarray(columns[name] if name in columns else _CONSTANTS[name])
        case ast.Name(name):
            raise InputError(f"'{name}' is not a parameter of single cells. {suggest(name, columns)}")
        case ast.UnaryOp(ast.USub(), operand):
            return _value(ast.BinOp(ast.Constant(0), ast.Sub(), operand), columns)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            terms = _value(left, columns), _value(right, columns)
            if any(term.dtype.kind == "U" for term in terms):
                raise InputError(f"'{ast.unparse(node)}' does arithmetic on text.")
            return np.asarray(_ARITHMETIC[type(op)](*terms))
    raise InputError(f"'{ast.unparse(node)}' is not allowed. Use names, numbers, text and + - * / // % **.")
