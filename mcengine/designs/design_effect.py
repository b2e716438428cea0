"""Checks of an item count's assumptions."""

import math
from typing import Any

import numpy as np
import scipy

from mcengine._utils.validation import Floats


def list_diagnostics(counts: Floats) -> dict[str, Any]:
    """From how often the treated and the control group gave each count, up to the treated group's highest."""
    treated, control = (counts / counts.sum(axis=1, keepdims=True)).tolist()
    ends = {
        "treated": {"ceiling": treated[-1], "floor": treated[0]},
        "control": {"ceiling": control[-2], "floor": control[0]},
    }
    return {"ceiling_and_floor": ends, "design_effect": design_effect(counts)}


def design_effect(counts: Floats) -> dict[str, Any]:
    """Blair and Imai's test that no type of respondent has a negative share, from treated and control counts."""
    sizes = counts.sum(axis=1)
    treated, control = counts.cumsum(axis=1) / counts.cumsum(axis=1)[:, -1:]
    families = {"carrier": (control[:-1], treated[:-1]), "non-carrier": (treated[:-1], np.append(0, control[:-2]))}
    types, plain, selected = {}, [], []
    for (name, (larger, smaller)), n in zip(families.items(), (sizes[::-1], sizes), strict=True):
        shares = larger - smaller
        # A cumulative share's covariances are those of a Brownian bridge.
        bridges = np.array([np.minimum.outer(f, f) - np.outer(f, f) for f in (larger, smaller)])
        errors = np.sqrt(np.diag(bridges[0] / n[0] + bridges[1] / n[1]))
        for count, (share, se) in enumerate(zip(shares.tolist(), errors.tolist(), strict=True)):
            types[f"{name} with {count}"] = {"estimate": share, "se": se}
        can_be_negative = (larger < 1) & (smaller > 0)
        plain.append(_p_value(shares, bridges, n, can_be_negative))
        spread = shares[can_be_negative].std(ddof=1) if can_be_negative.sum() > 1 else math.inf
        is_near_zero = shares <= spread * math.sqrt(math.log(n.sum()) / n.sum())
        selected.append(_p_value(shares, bridges, n, can_be_negative & is_near_zero))
    return {"p_value": min(2 * min(plain), 1.0), "p_value_selected": min(2 * min(selected), 1.0), "types": types}


def _p_value(shares: Floats, bridges: Floats, n: Floats, is_tested: Any) -> float:
    """The distance from the shares to the non-negative orthant is a mixture of chi-squared variables."""
    shares, size = shares[is_tested], int(is_tested.sum())
    if not (shares < 0).any():
        return 1.0
    parts = bridges[:, is_tested][:, :, is_tested] / n[:, None, None] + 1e-14 * np.eye(size)
    if size == 1:  # Welch's test
        variances = parts.ravel() * n / (n - 1)
        df = variances.sum() ** 2 / (variances**2 / (n - 1)).sum()
        return float(scipy.special.stdtr(df, shares[0] / math.sqrt(variances.sum())))
    whiten = np.linalg.inv(np.linalg.cholesky(parts.sum(axis=0)))
    distance = scipy.optimize.nnls(whiten, whiten @ shares, maxiter=100 * size)[1]
    normals = scipy.special.ndtri(scipy.stats.qmc.Sobol(size, rng=0).random_base2(13).clip(1e-12))
    nearest = np.array([scipy.optimize.nnls(whiten, z, maxiter=100 * size)[0] for z in normals])
    at_zero = (nearest == 0).sum(axis=1)
    return float(scipy.special.chdtrc(at_zero[at_zero > 0], distance**2).sum() / len(normals))
