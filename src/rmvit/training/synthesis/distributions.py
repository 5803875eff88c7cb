"""Random distributions that NumPy's `Generator` lacks."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Sample a value from `low` to `high`, both positive, whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_weighted_key(rng: Generator, weights: Mapping[str, float]) -> str:
    """Sample a key of `weights` with a probability proportional to its value."""
    values = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=values / values.sum())]
