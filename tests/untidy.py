"""Populations as surveys meet them, none of which is one that a formula here assumes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mcengine import designs as d
from mcengine._random.streams import seeded_states


class Population(NamedTuple):
    draw: Any
    mean: float


def _income(rng, n):
    return rng.lognormal(3, 0.8, n) * np.where(rng.random(n) < 0.002, 30, 1)


LIKERT = Population(lambda rng, n: rng.choice(5, n, p=[0.1, 0.2, 0.3, 0.3, 0.1]) + 1.0, 3.1)
ZERO_INFLATED = Population(lambda rng, n: 1.0 * rng.poisson(3, n) * (rng.random(n) < 0.6), 1.8)
INCOME = Population(_income, np.exp(3.32) * 1.058)
QUANTITIES = {"Likert": LIKERT, "zero-inflated": ZERO_INFLATED, "income": INCOME}


def unequal_items(rng, n):
    return (rng.random((n, 4)) < [0.9, 0.85, 0.15, 0.1]).sum(axis=1)


def correlated_items(rng, n):
    latent = 0.7 * rng.normal(size=(n, 1)) + 0.51**0.5 * rng.normal(size=(n, 4))
    return (latent < special.ndtri([0.7, 0.5, 0.4, 0.2])).sum(axis=1)


def list_tied_to_the_trait(prevalence, n, rng):
    """The counts and groups of a list of four items that go with the trait, and with each other."""
    outlook, group = rng.normal(size=n), np.arange(n) % 2
    items = 0.5 * outlook[:, None] + 0.75**0.5 * rng.normal(size=(n, 4)) < special.ndtri([0.7, 0.5, 0.4, 0.2])
    trait = 0.3 * outlook + 0.91**0.5 * rng.normal(size=n) < special.ndtri(prevalence)
    return items.sum(axis=1) + trait * group, group


def scrambled(design, x, rng):
    return design.respond(x[None], d.Draws(seeded_states(rng)))[0]


def responses(design, neutral, prevalence, n, rng):
    """What people answer who follow a design with two groups, and whose neutral answers come from `neutral`."""
    trait, is_first = rng.random(n) < prevalence, np.arange(n) % 2 == 0
    group, x = np.where(is_first, *design.group_codes), neutral(rng, n)
    if isinstance(design, d.ContinuousItemCount):
        return x + np.where(is_first, -1, 1) * design.shift * trait, group
    if isinstance(design, d.KowalczykWieczorkowski):
        return x + trait, group, neutral(rng, n)
    if isinstance(design, d.ChaudhuriChristofides):
        other = rng.random(n) < design.p_unrelated
        return x + np.where(is_first, other | trait, ~other | ~trait), group
    return x + trait * is_first, group
