"""Random numbers for many replications at once, each from its own stream."""

from collections.abc import Callable

import numpy as np

from mcengine._random.streams import States
from mcengine._utils.validation import Floats, Ints
from mcengine.designs import variates


class Draws:
    """Random numbers for many replications at once, each from its own stream.

    A design's `surveys` is handed one.

    Parameters
    ----------
    states : ndarray
        For each stream, a row with the four unsigned 64-bit words of an SFC64 generator. Drawing advances them in
        place.

    Examples
    --------
    >>> draws = mc.designs.Draws(np.random.default_rng(1).integers(2**64, size=(3, 4), dtype=np.uint64))
    >>> draws
    <Draws from 3 streams>
    """

    def __init__(self, states: States) -> None:
        self.states = states

    def __repr__(self) -> str:
        return f"<Draws from {len(self.states):,} streams>"

    def uniform(self, n: int) -> Floats:
        """Draw values strictly between 0 and 1.

        Parameters
        ----------
        n : int
            How many values each stream gives.

        Returns
        -------
        ndarray
            A row of `n` values for each stream.

        Examples
        --------
        >>> draws = mc.designs.Draws(np.random.default_rng(1).integers(2**64, size=(3, 4), dtype=np.uint64))
        >>> draws.uniform(5).shape
        (3, 5)
        """
        return self._filled(variates.fill_uniform, n)

    def normal(self, n: int, mean: float = 0, sd: float = 1) -> Floats:
        """Draw from a normal distribution.

        Parameters
        ----------
        n : int
            How many values each stream gives.
        mean : float, default 0
            Its mean.
        sd : float, default 1
            Its standard deviation.

        Returns
        -------
        ndarray
            A row of `n` values for each stream.

        Examples
        --------
        >>> draws = mc.designs.Draws(np.random.default_rng(1).integers(2**64, size=(3, 4), dtype=np.uint64))
        >>> draws.normal(10_000, mean=5).mean(axis=1).round(1)
        array([5., 5., 5.])
        """
        return self._filled(variates.fill_normal, n, mean, sd)

    def gamma(self, n: int, shape: float, scale: float = 1) -> Floats:
        """Draw from a gamma distribution.

        Parameters
        ----------
        n : int
            How many values each stream gives.
        shape : float
            Its shape, above 0.
        scale : float, default 1
            Its mean divided by its shape.

        Returns
        -------
        ndarray
            A row of `n` values for each stream.

        Examples
        --------
        >>> draws = mc.designs.Draws(np.random.default_rng(1).integers(2**64, size=(3, 4), dtype=np.uint64))
        >>> draws.gamma(10_000, shape=2).mean(axis=1).round(1)
        array([2., 2., 2.])
        """
        return self._filled(variates.fill_gamma, n, shape, scale)

    def multinomial(self, sizes: Ints, chances: Floats) -> Floats:
        """Draw how many fall into each class, at a cost that does not grow with their number.

        Parameters
        ----------
        sizes : ndarray of int
            The size of each sample.
        chances : ndarray
            A row of probabilities for each sample.

        Returns
        -------
        ndarray
            The counts, by stream, sample and class.

        Examples
        --------
        >>> draws = mc.designs.Draws(np.random.default_rng(1).integers(2**64, size=(3, 4), dtype=np.uint64))
        >>> draws.multinomial(np.array([100, 50]), np.array([[0.2, 0.8], [0.5, 0.5]])).sum(axis=2)[0]
        array([100.,  50.])
        """
        remaining = chances[:, ::-1].cumsum(axis=1)[:, ::-1]
        counts = np.zeros((len(self.states), *chances.shape))
        variates.fill_multinomial(self.states, sizes, np.minimum(chances / np.maximum(remaining, 1e-300), 1), counts)
        return counts

    def _filled(self, fill: Callable[..., None], n: int, *parameters: float) -> Floats:
        values = np.empty((len(self.states), n))
        fill(self.states, *map(float, parameters), values)
        return values
