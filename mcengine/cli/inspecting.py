"""The commands that look at a sweep's state."""

import shlex
import sys
import traceback
from collections import Counter
from dataclasses import asdict
from typing import Annotated, Any

import typer

from mcengine.cli.common import AsJson, Selection, Store, assignments, print_json
from mcengine.cli.run_options import with_run_options
from mcengine.errors import InputError

_SHOWN_PROBLEMS = 8


def status(store: Store, as_json: AsJson = False) -> None:
    """Count what is done, failed and pending, and list failures."""
    from mcengine.store import summary
    from mcengine.store.reader import Reader

    reader = Reader.at(store)
    found = summary.summary(reader)
    if as_json:
        return print_json(asdict(found) | {"problems": list(map(asdict, summary.problems(reader)))})
    wanted = found.done + found.failed + found.pending
    print(f"Study:         {found.study}")
    print(f"Grid:          {' × '.join(f'{size:,} {name}' for name, size in found.sizes.items())}")
    print(f"Variables:     {', '.join(found.variables) or 'none yet'}")
    is_undecided = reader.record.has_precision and reader.record.capped is None
    share, so_far = ("", " so far") if is_undecided else (f" ({100 * found.done // wanted}%)", "")
    print(
        f"Replications:  {found.done:,} done{share}, {found.pending:,} pending{so_far}, "
        f"{found.failed:,} failed, {found.not_wanted:,} not wanted"
    )
    if found.ungathered:
        print(f"Not gathered:  {found.ungathered:,} of those, which mcengine reads, but plain xarray does not see yet")
    if found.capped:
        print(summary.cap_notice(reader))
    print_problems(store)
    if found.pending or found.ungathered or is_undecided:
        aim = "go on" if found.pending else "finish"
        print(f"To {aim}, unless a run is at work: mcengine resume {shlex.quote(store)}")
    return None


def print_problems(store: str) -> None:
    """The commonest failures and warnings, each with one place where it occurs."""
    from mcengine.store import summary
    from mcengine.store.reader import Reader

    problems = summary.problems(Reader.at(store))
    totals: Counter[tuple[str, str]] = Counter()
    for problem in problems:
        totals[problem.kind, problem.message] += problem.count
    examples = {(problem.kind, problem.message): problem for problem in reversed(problems)}
    for key in sorted(totals, key=lambda key: (key[0], -totals[key]))[:_SHOWN_PROBLEMS]:
        first = examples[key]
        place = "".join(f"{name}={value}, " for name, value in first.cell.items())
        print(f"{totals[key]:>9,} × {first.kind}: {first.message}")
        print(f"{'':12}first at {place}replication {first.first_replication}")
    if len(totals) > _SHOWN_PROBLEMS:
        print(f"… and {len(totals) - _SHOWN_PROBLEMS:,} more kinds. `mcengine status --json` lists all.")
    if any(kind == "failure" for kind, _ in totals):
        print(f"To see the first failure: mcengine replay {shlex.quote(store)}")


def replay(
    store: Store,
    selection: Selection = None,
    replication: Annotated[
        int | None, typer.Option("--replication", "-r", help="Its number.  [default: the first that failed]")
    ] = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger if it fails.")] = False,
    as_json: AsJson = False,
) -> None:
    """Rerun one replication, and print its outputs or traceback."""
    import numpy as np

    from mcengine.api import sweeps

    cell = assignments(selection)
    if any(len(values) > 1 for values in cell.values()):
        raise InputError("A replay is of one cell. Give one value for each axis.")
    again = sweeps.replayer(store, {name: values[0] for name, values in cell.items()}, replication)
    try:
        outputs = {name: np.asarray(value).tolist() for name, value in again().items()}
    except Exception as error:
        traceback.print_exception(error)
        if pdb:
            import pdb as debugger

            debugger.post_mortem(error.__traceback__)
        raise typer.Exit(1) from None
    if replication is None:
        print("This replication failed in the sweep, but runs here, with the code as it is now.", file=sys.stderr)
    if as_json:
        return print_json(outputs)
    for name, value in outputs.items():
        print(f"{name} = {value}")
    return None


@with_run_options
def verify(
    store: Store,
    repair: Annotated[bool, typer.Option("--repair", help="Recompute what damaged files held.")] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """List the files of a store that are damaged or missing."""
    from mcengine.api import sweeps

    faults = sweeps.verify(store, repair=repair, **options)
    if as_json:
        print_json({"faults": faults, "repaired": repair})
    else:
        for file, problem in faults.items():
            print(f"{file} {problem}")
        remedy = "All is repaired." if repair else f"To repair: mcengine verify {shlex.quote(store)} --repair"
        print(remedy if faults else "Every file is sound.")
    raise typer.Exit(1 if faults and not repair else 0)
