"""Clustering a whole set of events at once, and scoring the result."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

Points = NDArray[np.float64]

PERPLEXITY = 30.0
STARTS = 10
SCORES = {
    "mi": metrics.mutual_info_score,
    # The paper divides by the larger entropy; scikit-learn's default is the mean.
    "ami": lambda *labels: metrics.adjusted_mutual_info_score(*labels, average_method="max"),
    "ri": metrics.rand_score,
    "ari": metrics.adjusted_rand_score,
    "completeness": metrics.completeness_score,
    "homogeneity": metrics.homogeneity_score,
}


def scores(types: ArrayLike, groups: ArrayLike) -> dict[str, float]:
    """The six scores of the paper. Mutual information is in nats: ten equal types give 2.3."""
    return {name: float(score(types, groups)) for name, score in SCORES.items()}


def tsne(points: Points, clusters: int, seed: int) -> Points:
    """A map in two dimensions. The perplexity is at most two thirds of a cluster's mean size."""
    if not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2))
    perplexity = min(PERPLEXITY, max(2 / 3 * len(points) / clusters, 2), len(points) - 1)
    with threadpool_limits(1):  # the same map on any number of cores
        places = TSNE(perplexity=perplexity, random_state=seed).fit_transform(at_least_2d(points))
    return places.astype(np.float64)


def mixture(points: Points, clusters: int, seed: int, resolution: float = 1e-3) -> NDArray:
    """Each point's component, from 1, in the likeliest of several fits of a Gaussian mixture."""
    model = GaussianMixture(clusters, n_init=STARTS, reg_covar=resolution**2, random_state=seed)
    with threadpool_limits(1), warnings.catch_warnings():
        # Fewer distinct points than clusters: the spare clusters stay empty, and the scores say so.
        warnings.filterwarnings("ignore", "Number of distinct clusters", ConvergenceWarning)
        return model.fit_predict(points) + 1


def principal_plane(points: Points) -> Points:
    """The points as seen across their two longest axes."""
    centred = at_least_2d(points - points.mean(axis=0))
    return centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T


def at_least_2d(points: Points) -> Points:
    return np.pad(points, ((0, 0), (0, max(2 - points.shape[1], 0))))
