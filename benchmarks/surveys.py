"""Reading and analysing survey files, and the regressions beside a general optimiser."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special
from timing import best_time, command, print_table

import mcengine as mc
from mcengine.surveys import regression
from mcengine.surveys.sample import Sample

LIST, FORCED = mc.designs.ItemCount(items=3), mc.designs.Forced(p_yes=1 / 6, p_no=1 / 6)


def survey(n):
    rng = np.random.default_rng(n)
    frame = pd.DataFrame(rng.normal(size=(n, 4)).round(2), columns=list("abcd")).assign(treat=rng.integers(0, 2, n))
    trait = rng.random(n) < special.expit(frame.a / 2 - 0.5)
    return frame.assign(
        count=rng.binomial(3, special.expit(frame.b / 3)) + trait * frame.treat,
        yes=(rng.random(n) < (1 + 4 * trait) / 6).astype(int),
        amount=rng.lognormal(size=n).round(6),
    )


def files(n):
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.csv"), Path(folder, "small.csv")
        survey(n).to_csv(large, index=False)
        survey(100).to_csv(small, index=False)
        for arguments in (
            "--design warner --set p=0.7 --response yes",
            "--design item_count --set items=3 --response count --group treat",
            "--design additive --set mu_s=0 --response amount",
        ):
            start_up = min(command("estimate", small, *arguments.split())[0] for _ in range(2))
            seconds, peak, _ = command("estimate", large, *arguments.split())
            plain = best_time(partial(pd.read_csv, large))
            yield arguments.split()[1], f"{start_up:.1f}", f"{seconds - start_up:.1f}", f"{peak:.0f}", f"{plain:.1f}"


def regressions(n):
    frame = survey(n)
    x, (count, treat, yes) = np.c_[np.ones(n), frame[list("abcd")]], frame[["count", "treat", "yes"]].to_numpy().T
    ways = special.comb(3, count), special.comb(3, count - treat)

    def imai_loss(b):
        p, q = special.expit(b.reshape(2, -1) @ x.T)
        return -np.log(
            ((1 - p) * ways[0] + p * ways[1] * (1 / q - 1) ** treat) * q**count * (1 - q) ** (3 - count)
        ).sum()

    def logistic_loss(b):
        return -np.log(np.abs(1 - yes - (1 + 4 * special.expit(x @ b)) / 6)).sum()

    for name, design, columns, loss, size in (
        ("imai", LIST, {"response": "count", "group": "treat"}, imai_loss, 10),
        ("logistic", FORCED, {"response": "yes"}, logistic_loss, 5),
    ):
        responses = design.checked(frame[columns["response"]], treat if design is LIST else None, None)
        fit = best_time(partial(getattr(regression, name), Sample(design, responses, None), x))
        whole = best_time(partial(mc.estimate, frame, design, **columns, formula="a + b + c + d"))
        theirs = best_time(partial(optimize.minimize, loss, np.zeros(size)))
        yield name, f"{n:,}", f"{1e3 * fit:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / fit:.0f}×", f"{1e3 * whole:.0f}"


if __name__ == "__main__":
    print_table(["design", "start-up, s", "a million rows, s", "peak MB", "`pandas.read_csv`, s"], files(10**6))
    rows = (row for n in (1213, 100_000) for row in regressions(n))
    print_table(["regression", "n", "fit, ms", "BFGS, ms", "ratio", "all of `mc.estimate`, ms"], rows)
