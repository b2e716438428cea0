"""Survey designs for sensitive questions: simulate, estimate, variance and privacy."""

from mcengine.designs.design import Design, Estimate, design_named
from mcengine.designs.draws import Draws
from mcengine.designs.laws import Distribution
from mcengine.designs.populations import Quantity
from mcengine.designs.quantitative import Branch, QuantitativeDesign
from mcengine.designs.scrambling import EichhornHayre, Greenberg, OptionalMultiplicative

__all__ = [
    "Branch",
    "Design",
    "Distribution",
    "Draws",
    "EichhornHayre",
    "Estimate",
    "Greenberg",
    "OptionalMultiplicative",
    "QuantitativeDesign",
    "Quantity",
    "design_named",
]
