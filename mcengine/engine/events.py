"""What a run tells its callbacks, and the logger `mcengine`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

logger = logging.getLogger("mcengine")
study_logger = logger.getChild("study")


@dataclass(frozen=True)
class Progress:
    """An event of a run: how far it has come.

    Equal cells count once. Every run ends with one, and each step of `solve` is a run.

    Parameters
    ----------
    finished : int
        The replications that this run has finished, the failed among them.
    failed : int
        Those that failed.
    total : int
        Those that it will have finished at its end. With `precision`, that falls as cells stop.

    Examples
    --------
    >>> shares = []
    >>> def record(event):
    ...     if isinstance(event, mc.Progress) and event.total:
    ...         shares.append(event.finished / event.total)
    >>> experiment = mc.Experiment(lambda rng: {"x": rng.random()}, replications=10, seed=1)
    >>> ds = mc.run(experiment, "sweep.zarr", callbacks=[record])
    >>> shares[-1]
    1.0
    """

    finished: int
    failed: int
    total: int


@dataclass(frozen=True)
class Message:
    """An event of a run: news in words, such as a lost worker.

    Parameters
    ----------
    text : str
        The news.
    is_notice : bool
        Whether it qualifies the results, and so is shown even where progress is not.

    Examples
    --------
    >>> def print_notices(event):
    ...     if isinstance(event, mc.Message) and event.is_notice:
    ...         print(event.text)
    >>> print_notices(mc.Message("1 cell reached the cap.", is_notice=True))
    1 cell reached the cap.
    """

    text: str
    is_notice: bool = False


Callback: TypeAlias = Callable[[Progress | Message], object]


def log_event(event: Progress | Message) -> None:
    if isinstance(event, Progress):
        logger.debug("%d of %d replications finished, %d failed", event.finished, event.total, event.failed)
    elif logger.hasHandlers():  # or else Python would print a notice a second time
        logger.log(logging.WARNING if event.is_notice else logging.INFO, event.text)
