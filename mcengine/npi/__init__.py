"""Nonparametric Predictive Inference on plain arrays."""

from mcengine.npi.basics import probability
from mcengine.npi.by_counts import prevalence_test, quantile_test, sign_test
from mcengine.npi.by_ranks import precedence_test, rank_sum_test, signed_rank_test
from mcengine.npi.decisions import DecisionBootstrap, DecisionBounds, bootstrap_test, likelihood_ratio_test
from mcengine.npi.enumeration import AllOrderings, all_orderings
from mcengine.npi.reproducibility import BootstrapResult, OrderingsResult, bootstrap, least_epsilon, orderings
from mcengine.npi.support import finite_support

__all__ = [
    "AllOrderings",
    "BootstrapResult",
    "DecisionBootstrap",
    "DecisionBounds",
    "OrderingsResult",
    "all_orderings",
    "bootstrap",
    "bootstrap_test",
    "finite_support",
    "least_epsilon",
    "likelihood_ratio_test",
    "orderings",
    "precedence_test",
    "prevalence_test",
    "probability",
    "quantile_test",
    "rank_sum_test",
    "sign_test",
    "signed_rank_test",
]
