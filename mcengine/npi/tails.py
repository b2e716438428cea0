"""The NPI bootstrap on an unbounded support (BinHimd, 2014).

On the whole line the end intervals take the tails of the normal that gives each the mass 1/(n + 1), and on a
half line an exponential tail. Both follow the extremes as the sample grows.
"""

import math

import numpy as np
import scipy

from mcengine._random.bits import load_state, next_normal_excess, next_uniform, save_state
from mcengine._random.streams import States
from mcengine._utils.compilation import kernel
from mcengine._utils.validation import Floats


def draw_with_tails(edges: Floats, streams: States, values: Floats) -> None:
    sizes = np.arange(edges.shape[1] - 2, edges.shape[1] - 2 + values.shape[2])
    _draw(edges, streams, -scipy.special.ndtri(1 / (sizes + 1)), values)


@kernel
def _draw(edges: Floats, streams: States, cutoffs: Floats, values: Floats) -> None:
    n, m = edges.shape[1] - 2, values.shape[2]
    starts, ends = np.empty(n + 1 + m), np.empty(n + 1 + m)
    for row in range(len(edges)):
        state = load_state(streams[row])
        for resample in range(values.shape[1]):
            for i in range(n + 1):
                starts[i], ends[i] = edges[row, i], edges[row, i + 1]
            least, most = edges[row, 1], edges[row, n]
            for draw in range(m):
                u, state = next_uniform(state)
                chosen = int(u * (n + 1 + draw))
                start, end = starts[chosen], ends[chosen]
                if math.isfinite(end - start):
                    value = start + (u * (n + 1 + draw) - chosen) * (end - start)
                else:
                    if math.isinf(edges[row, 0]) and math.isinf(edges[row, -1]):
                        excess, state = next_normal_excess(cutoffs[draw], state)
                        excess *= (most - least) / 2 / cutoffs[draw]
                    else:
                        u, state = next_uniform(state)
                        excess = (
                            -math.log(u) * min(most - edges[row, 0], edges[row, -1] - least) / math.log(n + 1 + draw)
                        )
                    value = start + excess if math.isinf(end) else end - excess
                ends[chosen], starts[n + 1 + draw], ends[n + 1 + draw] = value, value, end
                least, most, values[row, resample, draw] = min(least, value), max(most, value), value
        save_state(streams[row], state)
