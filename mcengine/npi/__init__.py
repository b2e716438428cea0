"""Nonparametric Predictive Inference on plain arrays."""

from mcengine.npi.enumeration import AllOrderings, all_orderings
from mcengine.npi.reproducibility import BootstrapResult, OrderingsResult, bootstrap, orderings
from mcengine.npi.support import finite_support

__all__ = [
    "AllOrderings",
    "BootstrapResult",
    "OrderingsResult",
    "all_orderings",
    "bootstrap",
    "finite_support",
    "orderings",
]
