"""Survey designs for sensitive questions: simulate, estimate, variance and privacy."""

from mcengine.designs.branches import Branch
from mcengine.designs.continuous_count import ContinuousItemCount
from mcengine.designs.design import Design, Estimate, Responses, design_named
from mcengine.designs.distributions import Distribution
from mcengine.designs.draws import Draws
from mcengine.designs.em import em
from mcengine.designs.fit_tests import FitTest
from mcengine.designs.item_count import ChaudhuriChristofides, ItemCount
from mcengine.designs.model_choice import model_choice, overdispersion_test
from mcengine.designs.open_count import KowalczykWieczorkowski, Tian
from mcengine.designs.populations import Probability, Quantity, Trait
from mcengine.designs.quantitative import QuantitativeDesign
from mcengine.designs.scrambling import Additive, DianaPerri, EichhornHayre, Greenberg, OptionalMultiplicative
from mcengine.designs.targets import solve
from mcengine.designs.yes_no import (
    Crosswise,
    Direct,
    Forced,
    Triangular,
    TwoDeck,
    UnrelatedQuestion,
    Warner,
    YesNoDesign,
)

__all__ = [
    "Additive",
    "Branch",
    "ChaudhuriChristofides",
    "ContinuousItemCount",
    "Crosswise",
    "Design",
    "DianaPerri",
    "Direct",
    "Distribution",
    "Draws",
    "EichhornHayre",
    "Estimate",
    "FitTest",
    "Forced",
    "Greenberg",
    "ItemCount",
    "KowalczykWieczorkowski",
    "OptionalMultiplicative",
    "Probability",
    "QuantitativeDesign",
    "Quantity",
    "Responses",
    "Tian",
    "Trait",
    "Triangular",
    "TwoDeck",
    "UnrelatedQuestion",
    "Warner",
    "YesNoDesign",
    "design_named",
    "em",
    "model_choice",
    "overdispersion_test",
    "solve",
]
