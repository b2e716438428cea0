"""A distributed, resumable Monte Carlo experiment engine."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcengine import designs, npi
    from mcengine.analysis import plots
    from mcengine.analysis.comparison import compare
    from mcengine.analysis.export import export
    from mcengine.analysis.means import summarise
    from mcengine.analysis.performance import performance
    from mcengine.api import open, problems, replay, resume, run, status, verify
    from mcengine.errors import InputError, Interrupted, SweepError
    from mcengine.sizing import solve
    from mcengine.studies.estimation import Estimation
    from mcengine.studies.reproducibility import Reproducibility
    from mcengine.surveys.estimation import estimate
    from mcengine.sweep.function import study
    from mcengine.sweep.spec.experiment import Experiment
    from mcengine.sweep.study import REQUIRED, Cell, Rows, Study

__all__ = [
    "REQUIRED",
    "Cell",
    "Estimation",
    "Experiment",
    "InputError",
    "Interrupted",
    "Reproducibility",
    "Rows",
    "Study",
    "SweepError",
    "compare",
    "designs",
    "estimate",
    "export",
    "npi",
    "open",
    "performance",
    "plots",
    "problems",
    "replay",
    "resume",
    "run",
    "solve",
    "status",
    "study",
    "summarise",
    "verify",
]

# Names load on first use, so that `mcengine --help` and workers import only what they need.
_PACKAGES = {"designs": "designs", "npi": "npi", "plots": "analysis.plots"}
_HOMES = {
    "analysis.comparison": ("compare",),
    "analysis.export": ("export",),
    "analysis.means": ("summarise",),
    "analysis.performance": ("performance",),
    "sizing": ("solve",),
    "studies.estimation": ("Estimation",),
    "studies.reproducibility": ("Reproducibility",),
    "surveys.estimation": ("estimate",),
    "errors": ("InputError", "Interrupted", "SweepError"),
    "sweep.function": ("study",),
    "sweep.spec.experiment": ("Experiment",),
    "sweep.study": ("REQUIRED", "Cell", "Rows", "Study"),
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"mcengine.{_PACKAGES[name]}")
    if name not in __all__:
        raise AttributeError(f"module 'mcengine' has no attribute '{name}'")
    home = next((module for module, names in _HOMES.items() if name in names), "api")
    globals()[name] = getattr(importlib.import_module(f"mcengine.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
