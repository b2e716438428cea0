"""The main program of a child process: it runs the batches that arrive on a pipe."""

import functools
import mmap
import os
import sys
import threading
from multiprocessing.connection import Connection

from mcengine.errors import InputError, SweepError
from mcengine.executors.batch import Job
from mcengine.executors.runner import Activity, Runner
from mcengine.executors.sandbox import pipes
from mcengine.executors.sandbox.watched import WatchedRunner
from mcengine.experiment.notes import describe


def serve(requests: Connection, replies: Connection, activity: Activity) -> None:
    reply = functools.partial(pipes.send, replies)
    job: Job = requests.recv()
    runner: Runner | None = None
    while True:
        batch = requests.recv()
        try:
            runner = runner or (WatchedRunner(job, activity, reply) if job.is_watched else Runner(job, activity))
            reply(runner.run(batch))
        except InputError as error:
            reply(error)
        except Exception as error:
            doing = "run" if runner else "load"
            reply(SweepError(f"A worker could not {doing} the study: {describe(error)}"))


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # nothing is ever written, so this returns when the parent's end closes
    os._exit(1)


if __name__ == "__main__":
    incoming, outgoing, lifeline, shared = map(int, sys.argv[1:])
    for descriptor in (incoming, outgoing, lifeline, shared):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    try:
        serve(Connection(incoming), Connection(outgoing), Activity.from_buffer(mmap.mmap(shared, 0)))
    except (EOFError, BrokenPipeError):
        os._exit(0)
