"""The `where` key: arithmetic and comparisons over many cells at once, without `eval`."""

import ast
import contextlib
import functools
from collections.abc import Iterator, Mapping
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
    ast.Eq: lambda x, low, high: (low <= x) & (x <= high),
    ast.NotEq: lambda x, low, high: (x < low) | (high < x),
    ast.Lt: lambda x, low, high: x < low,
    ast.LtE: lambda x, low, high: x <= high,
    ast.Gt: lambda x, low, high: x > high,
    ast.GtE: lambda x, low, high: x >= low,
}
_FALSE, _UNKNOWN, _TRUE = np.arange(3, dtype=np.uint8)  # so `and` is the minimum, and `or` the maximum
_ROUNDING = 1e-14  # 0.1 + 0.2 is 0.3
_CONSTANTS = {"true": 1.0, "false": 0.0, "inf": np.inf}


class Condition:
    """The columns that it is tried on broadcast together, and hold NaN or "" where a value is not set."""

    def __init__(self, text: str, tree: ast.expr | None = None) -> None:
        self._text = text
        with self._explained():
            if len(text) > _MAX_LENGTH:
                raise InputError(f"it is longer than {_MAX_LENGTH} characters.")
            self._tree = tree or ast.parse(text.strip(), mode="eval").body

    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}

    def clauses(self) -> list["Condition"]:
        """The parts that must all hold."""
        return [Condition(self._text, tree) for tree in _clauses(self._tree)]

    def may_hold(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
        with self._explained():
            return _truth(self._tree, columns) != _FALSE

    def holds(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
        with self._explained():
            truth = _truth(self._tree, columns)
            if (truth == _UNKNOWN).any():
                raise InputError(
                    "some cells lack a value that it needs, or it gives 0/0 there. Test the case first, as in "
                    "\"technique != 'A' or x > 1\"."
                )
        return truth == _TRUE

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except (SyntaxError, RecursionError, OverflowError):
            raise InputError(f'where = {self._text!r} is not a condition such as "n >= 10 * m".') from None
        except InputError as error:
            raise InputError(f"where = {self._text!r} is not valid: {error}") from None


def _clauses(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BoolOp(ast.And(), parts):
            return [clause for part in parts for clause in _clauses(part)]
        case ast.Compare(left, ops, others):
            return [ast.Compare(one, [op], [two]) for one, op, two in zip([left, *others], ops, others, strict=False)]
    return [node]


def _truth(node: ast.expr, columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    match node:
        case ast.BoolOp(op, parts):
            join = np.minimum if isinstance(op, ast.And) else np.maximum
            return functools.reduce(join, (_truth(part, columns) for part in parts))
        case ast.UnaryOp(ast.Not(), operand):
            return _TRUE - _truth(operand, columns)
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
        gaps, low, high = (left == "", right == ""), right, right
    else:
        margin = _ROUNDING * np.abs(np.nan_to_num(right, posinf=0, neginf=0))
        gaps, low, high = (np.isnan(left), np.isnan(right)), right - margin, right + margin
    truth = _TRUE * _COMPARISONS[type(op)](left, low, high)
    return np.where(gaps[0] | gaps[1], _UNKNOWN, truth) if any(gap.any() for gap in gaps) else truth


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
