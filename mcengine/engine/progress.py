"""Showing a run's events: a bar in a terminal or a notebook, and plain lines elsewhere."""

import contextlib
import html
import sys
import time
from collections.abc import Iterator
from datetime import timedelta

from mcengine._utils.audience import is_notebook, is_watching
from mcengine.engine.events import Callback, Message, Progress

_LINE_SECONDS = (2.0, 60.0)


@contextlib.contextmanager
def display(wanted: bool | None) -> Iterator[Callback]:
    """With None, show progress only where someone is watching."""
    if not (is_watching() if wanted is None else wanted):
        yield _notices_only
    elif is_notebook():
        yield _NotebookBar()
    elif sys.stderr.isatty():
        with _bar() as listener:
            yield listener
    else:
        yield _Lines()


def _notices_only(event: Progress | Message) -> None:
    if isinstance(event, Message) and event.is_notice:
        print(event.text, file=sys.stderr, flush=True)


class _Clock:
    """Time left, from the rate since the first results. What came before them was start-up."""

    def __init__(self) -> None:
        self._origin: tuple[float, int] | None = None

    def describe(self, progress: Progress) -> str:
        now, text = time.monotonic(), f"{progress.finished:,}/{progress.total:,} replications"
        text += f", {progress.failed:,} failed" if progress.failed else ""
        if self._origin is None and progress.finished:
            self._origin = now, progress.finished
        began, before = self._origin or (now, 0)
        if now - began < 1 or not before < progress.finished < progress.total:
            return text
        left = (now - began) * (progress.total - progress.finished) / (progress.finished - before)
        return f"{text}, {timedelta(seconds=round(left))} left"


class _Lines:
    """Lines come more seldom as the run goes on, so that a long one leaves a short log."""

    def __init__(self) -> None:
        self._clock, self._began, self._due = _Clock(), time.monotonic(), 0.0

    def __call__(self, event: Progress | Message) -> None:
        if isinstance(event, Message):
            print(event.text, file=sys.stderr, flush=True)
            return
        now, text = time.monotonic(), self._clock.describe(event)
        if now >= self._due and event.total and (event.finished or not self._due):
            shortest, longest = _LINE_SECONDS
            self._due = now + min(max((now - self._began) / 5, shortest), longest)
            print(f"{100 * event.finished // event.total:3}%  {text}", file=sys.stderr, flush=True)


class _NotebookBar:
    """One output that is updated in place. It needs no widgets, and so also shows in a saved notebook."""

    def __init__(self) -> None:
        self._clock, self._due = _Clock(), 0.0
        self._output = sys.modules["IPython"].display.DisplayHandle()
        self._show = self._output.display

    def __call__(self, event: Progress | Message) -> None:
        if isinstance(event, Progress):
            text = self._clock.describe(event)
            if event.total and (event.finished == event.total or time.monotonic() >= self._due):
                self._draw(text, f"<progress value='{event.finished}' max='{event.total}'></progress> ")
        elif event.is_notice:  # the bar's next state would wipe it out
            _notices_only(event)
        else:
            self._draw(event.text)

    def _draw(self, text: str, bar: str = "") -> None:
        self._show({"text/html": bar + html.escape(text), "text/plain": text}, raw=True)
        self._show, self._due = self._output.update, time.monotonic() + 0.25


@contextlib.contextmanager
def _bar() -> Iterator[Callback]:
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(30), bars.TaskProgressColumn(), bars.TextColumn("{task.description}")
    with bars.Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bar:
        clock, task = _Clock(), bar.add_task("starting", total=None)

        def listen(event: Progress | Message) -> None:
            if isinstance(event, Message):
                bar.console.print(event.text, markup=False, highlight=False)
            else:
                bar.update(task, completed=event.finished, total=event.total, description=clock.describe(event))

        yield listen
        bar.update(task, visible=bool(bar.tasks[0].total))
