"""Whether a worker would give the driver's numbers."""

import asyncio
import contextlib
import importlib
import importlib.metadata
import pickle
import sys
from collections.abc import Iterable

from mcengine.errors import SweepError
from mcengine.executors import tasks
from mcengine.executors.batch import Batch


def versions(packages: Iterable[str]) -> dict[str, str]:
    """Of Python, whose bytecode the study travels as, and of those of the packages that can be imported."""
    found = {"Python": "{}.{}".format(*sys.version_info)}
    for name in packages:
        with contextlib.suppress(ImportError):
            claims = [getattr(importlib.import_module(name), "__version__", None)]
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                claims.append(importlib.metadata.version(name))
            found[name] = " or ".join(dict.fromkeys(str(claim) for claim in claims if claim))
    return found


async def admit(expected: dict[str, str], pickled_job: bytes) -> str | None:
    """Run on a worker: install the job, or say why not. The job is loaded only once that is safe."""
    return await asyncio.to_thread(_admit, expected, pickled_job)


def _admit(expected: dict[str, str], pickled_job: bytes) -> str | None:
    found = versions(expected.keys() - {"Python"})
    reasons = [
        f"it has {name} {found[name]}, and the driver has {version}" if name in found else f"it lacks {name}"
        for name, version in expected.items()
        if found.get(name) != version
    ]
    if reasons:
        return "; ".join(reasons)
    job = pickle.loads(pickled_job)
    try:
        tasks.install(job, expires=True)
        tasks.run_batch(job.id, Batch([], {}, 0))
    except SweepError as error:
        tasks.release(job.id)
        return str(error)
    return None
