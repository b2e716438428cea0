"""The studies behind Tables 5 and 8, which show more of each ordering than the built-in study stores."""

import math

import mcengine as mc


def representative_sample(n):
    design = mc.designs.Greenberg(p=0.7, mu_y=1, var_y=0.04)
    scores = design.representative_sample(mc.designs.Quantity(mu_x=4, var_x=3), n, "normal")
    return scores - 0.9  # the paper centres it on the mean answer, 3.1, which moves no distance


def one_ordering(rng, ordering):
    y = representative_sample(3)
    listing = mc.npi.all_orderings(y)
    lower, upper = listing.lower_mean[ordering - 1], listing.upper_mean[ordering - 1]
    farthest = max(listing.estimate - lower, upper - listing.estimate)
    nearest = max(lower - listing.estimate, listing.estimate - upper, 0)
    bounds = mc.npi.orderings(y, [farthest, nearest], n_o=math.inf)
    return {
        "lower_mean": lower,
        "upper_mean": upper,
        "epsilon_lower": farthest,
        "rp_lower": bounds.lower[0],
        "epsilon_upper": round(nearest, 12),
        "rp_upper": bounds.upper[1],
    }


def bounds_with_intervals(rng, n_o):
    bounds = mc.npi.orderings(representative_sample(30), 1, n_o=n_o, interval="wald", rng=rng)
    return {
        "rp_lower": bounds.lower,
        "rp_lower_from": bounds.lower_ci.lower,
        "rp_lower_to": bounds.lower_ci.upper,
        "rp_upper": bounds.upper,
        "rp_upper_from": bounds.upper_ci.lower,
        "rp_upper_to": bounds.upper_ci.upper,
    }
