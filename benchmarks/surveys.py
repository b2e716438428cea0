"""Survey files, beside pandas with the formula written out, and beside a general optimiser."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import optimize, special
from timing import Row, cli

import mcengine as mc

SIZES = (50, 3700, 37_000, 1_000_000)
LIST, FORCED = mc.designs.ItemCount(items=3, fit_control="binomial"), mc.designs.Forced(p_yes=1 / 6, p_no=1 / 6)
BY_HAND = "import pandas as pd; yes = pd.read_csv({!r}).yes; figures = (yes.mean() - 1 / 6) * 1.5, yes.sem() * 1.5"


@cache
def survey(n):
    rng = np.random.default_rng(n)
    frame = pd.DataFrame(rng.normal(size=(n, 4)).round(2), columns=list("abcd")).assign(treat=rng.integers(0, 2, n))
    trait = rng.random(n) < special.expit(frame.a / 2 - 0.5)
    return frame.assign(
        count=rng.binomial(3, special.expit(frame.b / 3)) + trait * frame.treat,
        yes=(rng.random(n) < (1 + 4 * trait) / 6).astype(int),
        amount=rng.lognormal(size=n).round(6),
    )


def from_file(is_python, n):
    survey(n).to_csv(file := f"survey_{n}.csv", index=False)
    if is_python:
        return partial(mc.estimate, file, FORCED, response="yes"), partial(exec, BY_HAND.format(file), {})
    return cli(f"estimate {file} --design forced --set p_yes=1/6,p_no=1/6 --response yes"), ["-c", BY_HAND.format(file)]


def regression(name, n):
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

    design, columns, loss, size = {
        "item_count": (LIST, {"response": "count", "group": "treat"}, imai_loss, 10),
        "forced": (FORCED, {"response": "yes"}, logistic_loss, 5),
    }[name]
    ours = partial(mc.estimate, frame, design, **columns, formula="a + b + c + d")
    return ours, np.errstate(all="ignore")(partial(optimize.minimize, loss, np.zeros(size)))


def rows():
    yield Row("`mcengine estimate`", "pandas, a mean alone", "rows", SIZES, partial(from_file, False))
    yield Row("`mc.estimate`", "pandas, a mean alone", "rows", SIZES, partial(from_file, True))
    for name in ("item_count", "forced"):
        sizes = (370, 3700, 37_000, 100_000)
        yield Row(f"`mc.estimate`, {name} regression", "SciPy's BFGS", "rows", sizes, partial(regression, name))
