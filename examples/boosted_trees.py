"""A scikit-learn model: faultlab bench data/field.h5 examples/boosted_trees.py"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from faultlab.detection import Windowed


def harmonics(windows):
    """The mean and harmonics 1 to 5 of every channel and of the residual current."""
    residual = windows[:, :, 3:].sum(axis=2, keepdims=True)
    spectra = np.fft.rfft(np.concatenate([windows, residual], axis=2), axis=1, norm="forward")
    return abs(spectra[:, :6])


DETECTOR = Windowed(HistGradientBoostingClassifier(max_iter=50), harmonics, window_cycles=1)
