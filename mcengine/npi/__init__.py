"""Nonparametric Predictive Inference on plain arrays."""

from mcengine.npi.count_tests import prevalence_test, quantile_test, sign_test
from mcengine.npi.decisions import bootstrap_test, likelihood_ratio_test
from mcengine.npi.enumeration import all_orderings
from mcengine.npi.rank_tests import precedence_test, rank_sum_test, signed_rank_test
from mcengine.npi.reproducibility import bootstrap, least_epsilon, orderings
from mcengine.npi.results import AllOrderings, BootstrapResult, DecisionBootstrap, DecisionBounds, OrderingsResult
from mcengine.npi.support import finite_support, probability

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
