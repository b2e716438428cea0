import dataclasses
import functools

import numpy as np
import pandas as pd


@dataclasses.dataclass
class Line:
    slope: float = 2.0

    @property
    def intercept(self):
        return 1


@functools.cache
def weights():
    return np.loadtxt("weights.txt")


def study(rng, n):
    line, x = Line(), rng.integers(100, size=n)
    return {"coefficients": pd.Series({"slope": line.slope * x.sum(), "intercept": line.intercept + weights() * x[0]})}
