"""Drawing the train, validation and test splits."""

from collections.abc import Hashable, Sequence

import numpy as np

from faultlab_datasets.labels import SPLITS


def split_groups(groups: Sequence[Hashable], seed: int) -> list[str]:
    """A split for each case: 60/20/20 by group, so that no group lies on both sides.

    From three groups on, no split is empty. A single group is all test.
    """
    distinct = list(dict.fromkeys(groups))
    test = max(1, round(0.2 * len(distinct)))
    validation = min(test, max(0, len(distinct) - 2))
    counts = [max(0, len(distinct) - validation - test), validation, test]
    drawn = np.random.default_rng(seed).permutation(np.repeat(SPLITS, counts)).tolist()
    split_of = dict(zip(distinct, drawn, strict=False))
    return [split_of[group] for group in groups]
