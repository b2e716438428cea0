"""Every estimator, interval, test and privacy figure, on populations that break the formulas' assumptions.

A 95% interval may miss in 7% of surveys, within Monte Carlo error, not counting those whose output calls it
unreliable. So that this cannot be met by always saying so, large surveys of mild populations must go unremarked.
"""

import functools

import numpy as np
import pandas as pd
import pytest
import untidy
from montecarlo import FALSE_ALARM, assert_within_error
from scipy import special, stats
from untidy import INCOME, LIKERT, QUANTITIES, ZERO_INFLATED, correlated_items, unequal_items

import mcengine as mc
from mcengine import designs as d
from mcengine import npi
from mcengine._random.streams import seeded_states
from mcengine.designs.design_effect import design_effect

pytestmark = pytest.mark.slow

Z = special.ndtri(0.975)
SIZES, PREVALENCES = (5, 30, 200, 2000), (0.01, 0.1, 0.4)
LIST = d.ItemCount(items=4)
YES_NO = [
    d.Direct(),
    d.Warner(p=0.7),
    d.Crosswise(p=0.2),
    d.Triangular(p=0.3),
    d.UnrelatedQuestion(p=0.6, p_unrelated=0.25),
    d.Forced(p_yes=0.2, p_no=0.1),
    d.TwoDeck(w=0.3, p=0.4, q=0.1, t=0.2),
]
TWO_GROUPS = {
    "unequal list": (LIST, unequal_items),
    "correlated list": (LIST, correlated_items),
    "unequal Chaudhuri-Christofides": (d.ChaudhuriChristofides(items=4, p_unrelated=0.3), unequal_items),
    "zero-inflated Tian": (d.Tian(), ZERO_INFLATED.draw),
    "Likert Tian": (d.Tian(), LIKERT.draw),
    "zero-inflated double": (d.KowalczykWieczorkowski(), ZERO_INFLATED.draw),
    "continuous incomes": (d.ContinuousItemCount(shift=20), INCOME.draw),
    "continuous Likert": (d.ContinuousItemCount(shift=1), LIKERT.draw),
}


def scramblers(mean):
    return [
        d.Greenberg(p=0.7, mu_y=mean, var_y=mean**2 / 4),
        d.EichhornHayre(mu_s=2, var_s=1),
        d.OptionalMultiplicative(p=0.6, var_s=0.3),
        d.Additive(mu_s=1, var_s=mean**2 / 2),
        d.DianaPerri(mu_s=0, var_s=mean**2 / 4, mu_t=1, var_t=0.1),
    ]


def assert_at_most(share, events, context, comparisons=500):
    count, trials = np.sum(events), np.size(events)
    assert count <= stats.binom.isf(FALSE_ALARM / comparisons, trials, share), (count / trials, context)


def assert_honest(design, samples, truth, context):
    """The samples are fitted together, and those whose interval misses are then put to the public method."""
    surveys = [design.as_survey(design.checked(*columns, *[None] * (3 - len(columns)))) for columns in samples]
    width = max(survey.shape[-1] for survey in surveys)
    padded = [np.pad(survey, [(0, 0)] * (survey.ndim - 1) + [(0, width - survey.shape[-1])]) for survey in surveys]
    for name, fit in zip(design.estimators, design.fit(np.concatenate(padded), design.estimators, Z), strict=True):
        misses = (fit.lower > truth) | (fit.upper < truth)
        for row in np.flatnonzero(misses):
            misses[row] = not design.estimate(*samples[row], estimator=name).unreliable
        assert_at_most(0.07, misses, (design.name, name, *context))


@pytest.mark.parametrize("name", QUANTITIES)
def test_means(name):
    population, rng = QUANTITIES[name], np.random.default_rng(1)
    for design in scramblers(population.mean):
        for n in SIZES:
            answers = untidy.scrambled(design, population.draw(rng, 2000 * n), rng).reshape(2000, n)
            assert_honest(design, answers[:, None], population.mean, [n])
        assert population is INCOME or not any(design.estimate(row).unreliable for row in answers[:50])


@pytest.mark.parametrize("design", YES_NO, ids=lambda design: design.name)
def test_yes_no_answers(design):
    rng = np.random.default_rng(1)
    for n, prevalence in ((n, prevalence) for n in SIZES for prevalence in PREVALENCES):
        counts = design.surveys(d.Trait(prevalence=prevalence), n, d.Draws(seeded_states(rng, 1000)))
        samples = [[np.repeat(np.arange(row.size), row)] for (row,) in counts.astype(int)]
        assert_honest(design, samples, prevalence, [n, prevalence])
        if isinstance(design, d.YesNoDesign):
            yeses, first, places = np.unique(counts[:, 0, 1], return_index=True, return_inverse=True)
            rejects = np.array([npi.prevalence_test(*samples[row], design, prevalence).rejects for row in first])
            assert_at_most(0.05, rejects[places], (n, prevalence, yeses))
    assert not design.estimate(*samples[0]).unreliable


@pytest.mark.parametrize("name", TWO_GROUPS)
def test_item_counts(name):
    (design, neutral), rng = TWO_GROUPS[name], np.random.default_rng(1)
    runs = 150 if isinstance(design, d.ContinuousItemCount) else 1000
    for n, prevalence in ((n, prevalence) for n in SIZES for prevalence in PREVALENCES):
        samples = [untidy.responses(design, neutral, prevalence, n, rng) for _ in range(runs)]
        assert_honest(design, samples, prevalence, [n, prevalence])
    assert neutral is INCOME.draw or not any(design.estimate(*columns).unreliable for columns in samples[:50])
    if isinstance(design, d.ItemCount):  # a free distribution is true of these, so each of its two tests rejects 1%
        assert_at_most(0.02, [bool(design.estimate(*columns, estimator="ml").unreliable) for columns in samples], name)


def test_a_trait_that_goes_with_the_neutral_items():
    rng = np.random.default_rng(1)
    for n, prevalence in ((n, prevalence) for n in SIZES for prevalence in PREVALENCES):
        samples = [untidy.list_tied_to_the_trait(prevalence, n, rng) for _ in range(1000)]
        assert_honest(LIST, samples, prevalence, [n, prevalence])


@pytest.mark.parametrize("name", QUANTITIES)
def test_sizes_of_tests(name):
    draw, rng = QUANTITIES[name].draw, np.random.default_rng(1)
    quartile, median = np.quantile(draw(rng, 10**7), [0.25, 0.5])
    for n in SIZES[:3]:
        pairs = [(draw(rng, n), draw(rng, n)) for _ in range(1000)]
        for label, test in {
            "quartile": lambda x, y: npi.quantile_test(x, 0.25, quartile),
            "sign": lambda x, y: npi.sign_test(x, median),
            "signed rank": lambda x, y: npi.signed_rank_test(x - y, n_o=1, rng=1),
            "rank sum": functools.partial(npi.rank_sum_test, n_o=1, rng=1),
            "precedence": functools.partial(npi.precedence_test, r=2, n_o=1, rng=1),
        }.items():
            assert_at_most(0.05, [test(*pair).rejects for pair in pairs], (label, n))


@pytest.mark.parametrize("neutral", [unequal_items, correlated_items])
def test_size_of_the_design_effect_test(neutral):
    rng = np.random.default_rng(1)
    for n, prevalence in ((30, 0.01), (600, 0.01), (600, 0.4)):
        samples = (untidy.responses(LIST, neutral, prevalence, n, rng) for _ in range(60))
        counts = [
            np.array([np.bincount(y[group == code], minlength=6) for code in (1, 0)], float) for y, group in samples
        ]
        assert_at_most(0.05, [design_effect(own)["p_value"] <= 0.05 for own in counts], (n, prevalence))


def silent_misses(design, frame, truths, **columns):
    """For each kind of regression, whether it offers an interval for x, without remark, that misses."""
    found = mc.estimate(frame, design, response="y", formula="x", **columns)
    rows = {kind: fit["sensitive"]["x"] for kind, fit in found["regressions"].items()}
    remarked = {kind for kind in rows if any(f"{kind} regression" in note for note in found["notes"])}
    return [
        kind in rows.keys() - remarked and not rows[kind]["ci_lower"] <= truth <= rows[kind]["ci_upper"]
        for kind, truth in truths.items()
    ]


@pytest.mark.parametrize("n", [30, 200, 2000])
def test_regressions(n, monkeypatch):
    monkeypatch.setattr(d.ItemCount, "diagnostics", lambda design, sample: {})  # tested above, and slow
    rng, x, misses = np.random.default_rng(1), np.arange(n) // 2 % 3 == 0, []
    prevalence, log_odds = np.where(x, 0.4, 0.1), np.log(0.4 / 0.6 * 9)
    for _ in range(300):
        count, group = untidy.responses(LIST, correlated_items, prevalence, n, rng)
        tied = pd.DataFrame(dict(zip("yg", untidy.list_tied_to_the_trait(prevalence, n, rng), strict=True)) | {"x": x})
        yes = rng.random(n) < 0.2 + 0.7 * prevalence
        amount = untidy.scrambled(d.EichhornHayre(mu_s=1, var_s=0.3), INCOME.draw(rng, n) * (1 + x), rng)
        misses.append(
            silent_misses(
                LIST, pd.DataFrame({"y": count, "g": group, "x": x}), {"linear": 0.3, "ml": log_odds}, group="g"
            )
            + silent_misses(LIST, tied, {"ml": log_odds}, group="g")
            + silent_misses(YES_NO[5], pd.DataFrame({"y": yes, "x": x}), {"logistic": log_odds})
            + silent_misses(d.EichhornHayre(mu_s=1), pd.DataFrame({"y": amount, "x": x}), {"linear": INCOME.mean})
        )
    for kind, events in enumerate(np.transpose(misses)):
        assert_at_most(0.07, events, kind, comparisons=15)


@pytest.mark.parametrize("name", QUANTITIES)
def test_weighted_means(name):
    population, design, rng, misses = QUANTITIES[name], d.Additive(mu_s=0), np.random.default_rng(1), []
    for n in SIZES:
        for _ in range(300):
            frame = pd.DataFrame({"y": population.draw(rng, n), "w": rng.lognormal(0, 0.8, n)})
            found = mc.estimate(frame, design, response="y", weights="w")
            row, is_remarked = found["estimates"]["moment"], any("unreliable" in note for note in found["notes"])
            misses.append(not (is_remarked or row["ci_lower"] <= population.mean <= row["ci_upper"]))
        assert_at_most(0.07, misses[-300:], n, comparisons=12)


@pytest.mark.parametrize("name", QUANTITIES)
def test_protection_of_a_quantity(name):
    """Against what X varies among neighbouring answers, for the very people who answered."""
    population, rng = QUANTITIES[name], np.random.default_rng(1)
    for design in scramblers(population.mean):
        x = population.draw(rng, 20_000)
        found = mc.estimate(pd.DataFrame({"y": untidy.scrambled(design, x, rng)}), design, response="y")["privacy"]
        x = np.tile(x, 20)
        hidden = x[np.argsort(untidy.scrambled(design, x, rng))].reshape(-1, 10).var(axis=1, ddof=1) / x.var()
        assert_within_error(
            found["protection"], hidden.mean(), found["protection_se"] + hidden.std() / hidden.size**0.5
        )


@pytest.mark.parametrize("name", TWO_GROUPS)
def test_exposure_of_a_trait(name):
    """Against the share of carriers among those who answer alike. Only a continuous control may have no figure."""
    (design, neutral), rng, n = TWO_GROUPS[name], np.random.default_rng(1), 100_000
    trait = rng.random(n) < 0.2
    frame = pd.DataFrame(
        dict(zip(("response", "group", "direct"), untidy.responses(design, neutral, trait, n, rng), strict=False))
    )
    found = mc.estimate(frame, design, **{column: column for column in frame})
    if isinstance(design, d.ContinuousItemCount):
        assert "privacy" not in found
        return
    posterior = pd.Series(trait).groupby([frame.group, frame.response]).transform("mean")[trait]
    exposure = max(own.nlargest(len(own) // 10).mean() for _, own in posterior.groupby(frame.group[trait]))
    # The top tenth is 1,000 carriers, and the prevalence, which the figure moves with, has its own error.
    assert_within_error(found["privacy"]["exposure"], exposure, 0.5 / 1000**0.5 + found["estimates"]["moment"]["se"])
