"""The three-bus feeder at 25 kV, typed in again."""

import numpy as np

OMEGA = 2 * np.pi * 60
PEAK_V = 25e3 * np.sqrt(2 / 3)
EMF_PU = 1.02
SOURCE_OHM = 25**2 / 2500 * (1 + 7j) / np.hypot(1, 7) + 25**2 / 47 * (0.00533 + 0.16j)
GROUNDING_OHM = 10.056 + 4.6875j
PV_ZERO_OHM = 3.125 + 93.75j
R1, R0, L1, L0, C1, C0 = 0.1153, 0.413, 1.05e-3, 3.32e-3, 11.33e-9, 5.01e-9
LOADS_VA = {0: 30e6 + 2e6j, 14: 250e3 + 0j, 22: 2e6 + 0j}
GROUND_OHM = 0.01
