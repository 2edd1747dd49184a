"""Drawing the train, validation and test splits."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faultlab_datasets.labels import SPLITS


def split_groups(groups: ArrayLike, seed: int) -> NDArray[np.str_]:
    """A split for each case: 60/20/20 by group, so that no group lies on both sides.

    From three groups on, no split is empty. A single group is all test.
    """
    distinct, group_of = np.unique(np.asarray(groups), return_inverse=True)
    test = max(1, round(0.2 * len(distinct)))
    validation = min(test, max(0, len(distinct) - 2))
    counts = [max(0, len(distinct) - validation - test), validation, test]
    return np.random.default_rng(seed).permutation(np.repeat(SPLITS, counts))[group_of]
