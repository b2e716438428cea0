"""The errors that users meet, and the wording that they share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and is fit to print as it is.

    Examples
    --------
    >>> mc.Experiment("estimation", replications=0, seed=1)
    Traceback (most recent call last):
    mcengine.errors.InputError: replications = 0 is not valid: give a whole number from 1 to 2,000,000,000.
    """


class OutputError(InputError):
    """A study's outputs cannot be stored. Unlike an exception in a replication, this stops the sweep."""


class Unsound(InputError):
    """The study's results would be copies, or could not be had again. Those in hand are not saved."""


class SweepError(RuntimeError):
    """A sweep stopped before its end. What had finished is in the store.

    Examples
    --------
    >>> experiment = mc.Experiment(lambda rng: {"x": 1 / 0}, replications=10, seed=1)
    >>> mc.run(experiment, "sweep.zarr", fail_fast=True)
    Traceback (most recent call last):
    mcengine.errors.SweepError: Stopped at the first failure. ...
    """


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a sweep. What had finished is in the store.

    Examples
    --------
    A callback may raise it too:

    >>> def stop(event):
    ...     raise mc.Interrupted("Enough.")
    >>> experiment = mc.Experiment(lambda rng: {"x": rng.random()}, replications=10, seed=1)
    >>> try:
    ...     mc.run(experiment, "sweep.zarr", callbacks=[stop])
    ... except mc.Interrupted:
    ...     print(mc.status("sweep.zarr").pending)
    10
    """


def suggest(word: object, choices: Iterable[object]) -> str:
    """Name the choice nearest to a misspelt word, and list the valid ones."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    if not names:
        return "There are none to choose from."
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean '{names[nearest[0]]}'? " if nearest else ""
    listed = list(names.values())
    return f"{hint}Choose from: {', '.join(listed[:30])}{', …' if len(listed) > 30 else '.'}"


def missing(name: str, given: Iterable[str]) -> str:
    """Say that a parameter is missing, and point at what may be a misspelling of it."""
    near = difflib.get_close_matches(name, list(given), n=1)
    hint = f", or correct the spelling of '{near[0]}'" if near else ""
    return f"'{name}' is missing. Add it to the grid{hint}."
