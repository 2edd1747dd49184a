"""The passive feeder in phase coordinates, solved by the matrix exponential."""

import numpy as np
from scipy.linalg import block_diag, expm

from oracles import values as f

ZERO = np.full((3, 3), 1 / 3)
PLUS = np.eye(3) - ZERO


def state_matrix(fault=None):
    """States: 23 × 3 node voltages, the inductors' currents, and the source's cosine and sine."""
    nodes = np.eye(23)
    # (incidence over the nodes, R, inverse of L)
    branches = [
        (nodes[k] - nodes[k + 1], f.R1 * PLUS + f.R0 * ZERO, PLUS / f.L1 + ZERO / f.L0)
        for k in range(22)
    ]
    for km, z, part in [
        (0, 25e3**2 / f.LOADS_VA[0].imag * 1j, np.eye(3)),
        (0, f.GROUNDING_OHM, ZERO),
        (14, f.PV_ZERO_OHM, ZERO),
        (0, f.SOURCE_OHM, PLUS),
    ]:
        branches.append((nodes[km], z.real * np.eye(3), part * f.OMEGA / z.imag))
    incidence = np.kron([b[0] for b in branches], np.eye(3))
    r, inverse_l = (block_diag(*(b[k] for b in branches)) for k in (1, 2))
    inverse_c = np.kron(np.diag([2, *[1] * 21, 2]), PLUS / f.C1 + ZERO / f.C0)
    g = (
        np.kron(sum(np.diag(nodes[km]) * s.real for km, s in f.LOADS_VA.items()), np.eye(3))
        / 25e3**2
    )
    if fault:
        kind, km, ohm = fault
        legs = np.array([phase in kind for phase in "ABC"]) / ohm
        star = legs.sum() + kind.endswith("G") / f.GROUND_OHM
        g = g + np.kron(np.diag(nodes[km]), np.diag(legs) - np.outer(legs, legs) / star)
    angles = np.radians([0, 120, 240])
    emf = np.zeros((len(r), 2))
    emf[-3:] = f.EMF_PU * f.PEAK_V * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.block(
        [
            [-inverse_c @ g, -inverse_c @ incidence.T, np.zeros((69, 2))],
            [inverse_l @ incidence, -inverse_l @ r, -inverse_l @ emf],
            [np.zeros((2, 69 + len(r))), np.array([[0, -f.OMEGA], [f.OMEGA, 0]])],
        ]
    )


def waveforms(fault, angle_deg, rate_hz, before, after):
    """Bus 2 voltages and the PV branch's currents; the fault closes at sample `before`."""
    healthy = state_matrix()
    size = len(healthy) - 2
    drive = np.array([1, -1j])
    phasors = np.linalg.solve(
        1j * f.OMEGA * np.eye(size) - healthy[:size, :size], healthy[:size, size:] @ drive
    )
    phasors = np.concatenate([phasors, drive])
    phasors *= np.exp(1j * (np.radians(angle_deg - 90) - np.angle(phasors[42])))
    turning = np.exp(1j * f.OMEGA * np.arange(-before, 1) / rate_hz)
    states = list(np.outer(turning, phasors).real)
    step = expm(state_matrix(fault) / rate_hz)
    for _ in range(after - 1):
        states.append(step @ states[-1])
    states = np.array(states)
    return np.hstack([states[:, 42:45], -states[:, size - 6 : size - 3]])
