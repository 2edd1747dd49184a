"""Records from phasors: a fault of a known type and instant, with no simulator."""

import numpy as np

from faultlab import Record

A = np.exp(2j * np.pi / 3)
BALANCED = np.array([1, A**2, A])


def faulted_phasors(fault_type, z1=1j, z0=3j, resistance=0.3):
    """Voltages at a fault that is fed through the sequence impedances z1 = z2 and z0."""
    impedance = z1 * np.eye(3) + (z0 - z1) / 3
    closed = np.array([phase in fault_type for phase in "ABC"]) / resistance
    conductance = np.diag(closed)
    if "G" not in fault_type:
        conductance = conductance - np.outer(closed, closed) / closed.sum()
    return np.linalg.solve(np.eye(3) + impedance @ conductance, BALANCED)


def sags(faults, samples, rate=20000.0, nominal=60.0, actual=None, angle=0.0, noise=0.0, seed=0):
    """A record with a fault for each (type, start, stop, resistance), stored as float32."""
    phasors = np.tile(BALANCED, (samples, 1))
    for fault_type, start, stop, resistance in faults:
        phasors[start:stop] = faulted_phasors(fault_type, resistance=resistance)
    turning = np.exp(1j * (2 * np.pi * (actual or nominal) * np.arange(samples) / rate + angle))
    signals = (np.hstack([phasors, 3 * BALANCED - 2 * phasors]) * turning[:, None]).imag
    signals += np.random.default_rng(seed).normal(0, noise / np.sqrt(2), signals.shape)
    signals *= np.repeat([20e3, 13], 3)
    return Record.from_signals(signals.astype(np.float32), rate, nominal)


def chunks(record, sizes):
    """Cut a record into chunks whose sizes go round `sizes`."""
    start = 0
    while start < record.samples:
        for size in sizes:
            yield record.cut(start, start + size)
            start += size
