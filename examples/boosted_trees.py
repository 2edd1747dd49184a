"""A scikit-learn model: faultlab bench data/field.h5 examples/boosted_trees.py"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from faultlab.detection import Windowed


def harmonics(windows):
    """The mean and harmonics 1 to 5 of every channel and of the residual current."""
    residual = windows[:, :, 3:].sum(axis=2, keepdims=True)
    samples = windows.shape[1]
    dft = np.exp(-2j * np.pi * np.outer(range(6), range(samples)) / samples) / samples
    channels = np.concatenate([windows, residual], axis=2)
    return np.hypot(dft.real @ channels, dft.imag @ channels)


DETECTOR = Windowed(HistGradientBoostingClassifier(max_iter=50), harmonics, window_cycles=1)
