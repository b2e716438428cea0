"""An experiment, from Python or from a TOML file."""

import os
import reprlib
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from mcengine._utils.settings import Settings
from mcengine._utils.validation import whole_number
from mcengine.errors import InputError, suggest
from mcengine.experiment.grid import EXPERIMENT_KEYS, Grid

MAX_REPLICATIONS = 2_000_000_000
_REQUIRED_KEYS = ("study", "replications", "seed")


class Precision(Settings):
    """Stop each cell once the Monte Carlo error of `of` is at most `mcse`."""

    of: str
    mcse: Annotated[float, Field(gt=0)]
    truth: float | str | None = None
    at_least: Annotated[float, Field(ge=2, le=MAX_REPLICATIONS, multiple_of=1)] = 100


class Experiment:
    """A study, the grid to sweep it over, and how often to repeat each cell.

    Parameters
    ----------
    study : callable, Study or str
        A function of `rng` and its parameters, a `Study`, a built-in study's name, or
        `"file.py:function"` or `"package.module:function"`.
    grid : dict, optional
        Lists and ranges are axes, a dict of dicts is an axis of labelled cases, and the rest are constants.
    replications : int
        The number for each cell; with `precision`, the cap.
    seed : int
        With a cell's parameters, it fixes every random number.
    where : str, optional
        A condition such as `"n >= 10 * m"`. Cells that fail it are left out.
    same_data : str or list of str
        Parameters or axes of cases along which cells see the same random numbers.
    precision : dict, optional
        A cell stops once `of`, a variable or a performance measure, has a Monte Carlo error of at most `mcse`, but
        not before `at_least` replications (100). A measure may need `truth`: a number, or a parameter's name.

    Examples
    --------
    >>> mc.Experiment("estimation", {"design": "direct", "prevalence": 0.2, "n": [50, 100]}, replications=1000, seed=1)
    Experiment(estimation, grid={'n': (50, 100), 'design': 'direct', 'prevalence': 0.2}, replications=1000, seed=1)
    """

    def __init__(
        self,
        study: Any,
        grid: Mapping[str, Any] | None = None,
        *,
        replications: int,
        seed: int,
        where: str | None = None,
        same_data: str | Sequence[str] = (),
        precision: Mapping[str, Any] | None = None,
    ) -> None:
        self.study = study
        self.grid = Grid.parse({} if grid is None else grid)
        self.replications = whole_number("replications", replications, 1, MAX_REPLICATIONS)
        self.seed = whole_number("seed", seed, 0, 2**128)
        if not isinstance(where, str | None):
            raise InputError(f'where = {where!r} is not valid: give a condition as text, such as "n > m".')
        self.where = where
        self.same_data = self._parse_same_data(same_data)
        self.precision = None if precision is None else self._parse_precision(precision)
        self.file: Path | None = None

    def __repr__(self) -> str:
        grid = ", ".join(f"{name!r}: {reprlib.repr(entry)}" for name, entry in self.grid.to_table().items())
        keys = ("replications", "seed", "where", "same_data", "precision")
        settings = ", ".join(f"{key}={value!r}" for key in keys if (value := getattr(self, key)) not in (None, ()))
        return f"Experiment({getattr(self.study, '__name__', self.study)}, grid={{{grid}}}, {settings})"

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read an experiment from a TOML file, whose keys are the arguments of `Experiment`.

        Parameters
        ----------
        path : str or Path
            The file. A study's file is looked for beside it.

        Returns
        -------
        Experiment
            One whose default store is named after the file.

        Examples
        --------
        >>> with open("pilot.toml", "w") as file:
        ...     print('study = "trial.py:trial"', "replications = 100", "seed = 1", sep="\\n", file=file)
        >>> mc.Experiment.from_file("pilot.toml")
        Experiment(trial.py:trial, grid={}, replications=100, seed=1)
        """
        path = Path(path)
        table = read_toml(path)
        try:
            _check_keys(table)
            experiment = cls(**table)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        experiment.file = path
        return experiment

    def _parse_same_data(self, names: str | Sequence[str]) -> tuple[str, ...]:
        listed: Any = names if isinstance(names, list | tuple | set) else [names]
        for name in listed:
            if not isinstance(name, str) or name not in self.grid.names():
                raise InputError(
                    f"same_data names {name!r}, which is not in the grid. " + suggest(name, sorted(self.grid.names()))
                )
        return tuple(sorted(set(listed)))

    @staticmethod
    def _parse_precision(table: Mapping[str, Any]) -> Precision:
        if not isinstance(table, Mapping):
            raise InputError('precision must be a table, such as { of = "covered", mcse = 0.002 }.')
        try:
            return Precision(**table)
        except InputError as error:
            raise InputError(f"In precision, {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a TOML file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Correct that line; text needs straight quotes, and "
            "numbers a decimal point with a digit on each side."
        ) from None


def _check_keys(table: dict[str, Any]) -> None:
    for key in table:
        if key not in EXPERIMENT_KEYS:
            raise InputError(f"'{key}' is not known. {suggest(key, EXPERIMENT_KEYS)} Parameters go under [grid].")
    grid = table.get("grid")
    for key in _REQUIRED_KEYS:
        if key not in table:
            misplaced = isinstance(grid, dict) and key in grid
            raise InputError(f"'{key}' is missing. {'Move' if misplaced else 'Add'} it above [grid].")
