"""The names of the performance measures, and what each needs. Nothing heavy is imported."""

from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    needs: str
    """The least of "estimate", "se" and "interval" that it takes."""
    needs_truth: bool = False
    ideal: float | None = None
    is_share: bool = False


MEASURES = {
    "bias": Measure("bias", "estimate", True, 0),
    "relbias": Measure("relative bias", "estimate", True, 0),
    "empse": Measure("empirical SE", "estimate"),
    "mse": Measure("MSE", "estimate", True),
    "rmse": Measure("RMSE", "estimate", True),
    "modelse": Measure("model SE", "se"),
    "relerror": Measure("error in model SE (%)", "se", ideal=0),
    "coverage": Measure("coverage", "interval", True, is_share=True),
    "becoverage": Measure("bias-eliminated coverage", "interval", is_share=True),
    "power": Measure("power", "interval", is_share=True),
    "width": Measure("interval width", "interval"),
}


def possible(variables: list[str], has_truth: bool) -> list[str]:
    """The measures that variables of the usual names allow."""
    has = {"estimate": "estimate" in variables, "se": {"estimate", "se"} <= set(variables)}
    has["interval"] = has["se"] or {"ci_lower", "ci_upper"} <= set(variables)
    names = [name for name, one in MEASURES.items() if has[one.needs] and (has_truth or not one.needs_truth)]
    return [name for name in names if name != "becoverage" or has["estimate"]]
