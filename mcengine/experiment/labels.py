"""The labels that outputs such as a Series carry. Values are placed by them, whatever order they come in."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mcengine._utils.validation import Floats
from mcengine.errors import OutputError
from mcengine.experiment.values import Value, kind_of

Labels: TypeAlias = tuple[Value, ...]

MAX_ABSENT_LABELS = 1000
"""How many of a dimension's labels the longest of its outputs may lack."""


class Labelled(NamedTuple):
    """An array, and the labels along each of its last axes, or None where it has none."""

    values: Floats
    labels: tuple[Labels | None, ...]
    varies: bool = False
    """Whether it was put together from arrays whose labels differed."""


def labels_of(name: str, index: Any) -> Labels:
    """A pandas index as numbers or as text."""
    if index.nlevels == 1 and index.hasnans:
        raise OutputError(f"The output '{name}' has a missing label. Name it, as with .fillna(-1) before counting.")
    given = index.tolist()
    if all(type(label) is str for label in given) or index.dtype.kind == "b":
        labels = tuple(given)
    elif all(isinstance(label, int | float) and abs(label) <= 2**53 for label in given):
        labels = tuple(int(label) if label == int(label) else float(label) for label in given)
    else:
        labels = tuple(", ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in given)
    if len(set(labels)) < len(labels):
        repeated = next(first for first, second in itertools.pairwise(sorted(labels, key=str)) if first == second)
        raise OutputError(f"The output '{name}' has the label {repeated!r} twice. {_by_position(name)}")
    return labels


def union(name: str, every: Iterable[Labels]) -> Labels:
    """All the labels, in the order of their first appearance."""
    distinct = dict.fromkeys(every)
    joined = tuple(dict.fromkeys(itertools.chain.from_iterable(distinct)))
    if len(kinds := sorted({kind_of(labels[0]) for labels in distinct if labels})) > 1:
        raise OutputError(f"The labels of the output '{name}' mix {' and '.join(kinds)}. Use one kind.")
    if len(joined) > max(map(len, distinct)) + MAX_ABSENT_LABELS:
        raise OutputError(
            f"The output '{name}' keeps bringing new labels: over {MAX_ABSENT_LABELS:,} so far. "
            f"Give it all of them each time with .reindex(…). {_by_position(name)}"
        )
    return joined


def placed(values: Floats, have: Sequence[Labels | None], want: Sequence[Labels | None]) -> Floats:
    """The values in the places of the labels `want`, which hold all that they `have`, and NaN in the others."""
    for axis, (ours, theirs) in enumerate(zip(have, want, strict=True), values.ndim - len(have)):
        if ours is not None and theirs is not None and ours != theirs:
            place = {label: i for i, label in enumerate(theirs)}
            wider = np.full((*values.shape[:axis], len(theirs), *values.shape[axis + 1 :]), np.nan)
            np.moveaxis(wider, axis, 0)[[place[label] for label in ours]] = np.moveaxis(values, axis, 0)
            values = wider
    return values


def stacked(name: str, arrays: Sequence[Floats | Labelled]) -> Labelled:
    """One array with a new first axis. One without labels may stand in only where that leaves no doubt."""
    labelled = [array for array in arrays if isinstance(array, Labelled)]
    orders = dict.fromkeys(array.labels for array in labelled)
    if len({tuple(labels is None for labels in order) for order in orders}) > 1:
        raise changes_shape(name)
    every = tuple(None if along[0] is None else union(name, along) for along in zip(*orders, strict=True))
    varies = len(orders) > 1 or any(array.varies for array in labelled)
    blank = np.full(placed(labelled[0].values, labelled[0].labels, every).shape, np.nan)
    rows = []
    for array in arrays:
        if isinstance(array, Labelled):
            rows.append(placed(array.values, array.labels, every))
        elif np.isnan(array).all():
            rows.append(blank)
        elif varies:
            raise lacks_labels(name)
        else:
            rows.append(array)
    if any(row.shape != blank.shape for row in rows):
        raise changes_shape(name)
    return Labelled(np.array(rows), every, varies)


class FixedDimensions:
    """The dimensions whose labels the grid or the study sets, and how labelled outputs go along them."""

    def __init__(self, labels: Mapping[str, Sequence[Value]]) -> None:
        self._labels = {dim: tuple(values) for dim, values in labels.items()}
        self._renamed: dict[tuple[str, str], Labels] = {}

    def fit(self, name: str, dims: tuple[str, ...], array: Labelled) -> Labelled:
        """Place the array along the fixed dimensions, and keep only the labels of the others."""
        pairs = list(zip(dims, array.labels, strict=True))
        want = [self._target(name, dim, have, array.varies) for dim, have in pairs]
        free = tuple(None if dim in self._labels else have for dim, have in pairs)
        return Labelled(placed(array.values, array.labels, want), free, array.varies)

    def _target(self, name: str, dim: str, have: Labels | None, varies: bool) -> Labels | None:
        """Labels of another vocabulary are only renamed, in their order, which must then never change."""
        want = self._labels.get(dim)
        if have is None or want is None:
            return None
        if have == tuple(range(len(want))):  # pandas' default index, which says nothing
            return None
        if set(have) <= set(want):
            return want
        is_misplaced = any(ours != theirs and ours in want for ours, theirs in zip(have, want, strict=False))
        if varies or is_misplaced or self._renamed.setdefault((name, dim), have) != have:
            strange = next(label for label in have if label not in want)
            raise OutputError(
                f"The output '{name}' has the label {strange!r}, which '{dim}' lacks, and its order cannot be "
                f"relied on. Label it with the values of '{dim}', or give it a dimension of its own with "
                f"@mc.study(dims=…). {_by_position(name)}"
            )
        return None


def changes_shape(name: str) -> OutputError:
    return OutputError(f"The output '{name}' changes shape. Give it one shape, padded with NaN, or leave it out.")


def lacks_labels(name: str) -> OutputError:
    return OutputError(
        f"The output '{name}' has no labels, but the labels along its dimension vary between replications, so its "
        "values cannot be placed. Return it as a Series every time."
    )


def _by_position(name: str) -> str:
    return f"If the labels of '{name}' mean nothing, return its .to_numpy()."
