"""Events as switched poles that draw current from the healthy network (compensation).

The network is solved without them. The poles then see its open-circuit voltages u behind its
Thévenin impedance, and their currents correct every node:

    u = (Z_network + R + L/γh) i − (L/γh) î + v_capacitor + v_nonlinear

The nonlinear part is clip(slope · i, low, high). As a voltage it is an arc between two diodes;
as a flux, of which only the change counts, it is a saturating core.
"""

from typing import NamedTuple

from faultlab_simulator.kernel.lanes import (
    Lanes,
    Struct,
    Table,
    absolute,
    anywhere,
    at,
    each,
    kernel,
    rows,
    where,
)
from faultlab_simulator.kernel.network import REACH, Rows

EXTINCT_A = 1e-3
MAX_ITERATIONS = 12
RANDOM_MODULUS = 2.0**31 - 1


class Pole(Struct):
    close_step: Lanes
    open_step: Lanes
    """From this step on, the pole opens at its next current zero."""
    opened_step: Lanes
    conducting: Lanes
    previous_a: Lanes
    resistance_ohm: Lanes
    capacitor_ohm: Lanes
    """γh / C"""
    capacitor_v: Lanes

    slope_ohm: Lanes
    low_v: Lanes
    high_v: Lanes
    region: Lanes
    """−1, 0 or 1: below, on or above the slope."""
    is_core: Lanes
    flux_v: Lanes
    """The core's flux over γh."""

    scatter: Lanes
    """By how much an arc's values are redrawn each half cycle."""
    mean_ohm: Lanes
    mean_low_v: Lanes
    mean_high_v: Lanes
    polarity: Lanes
    random: Lanes

    driving_v: Lanes
    solved_a: Lanes


class Poles(NamedTuple):
    """Matrices are stored row by row."""

    poles: Table
    impedance_ohm: Table
    """(pole, pole): all that is linear and constant."""
    inductor_ohm: Table
    """(pole, pole): L / γh"""
    tap_nodes: Table
    tap_weights: Table
    """(tap, pole): the open-circuit voltages from the nodes."""
    response_ohm: Table
    """(pole, node): what one ampere in a pole takes off each node."""
    scratch: Table


@kernel
def switch(events: Poles, current_a: Lanes, step: int) -> bool:
    """Close and open poles at the start of a step. Returns whether any takes part in it."""
    active = False
    for k in range(len(events.poles)):
        pole, now_a = at(events.poles, k), current_a[k]
        conducting = pole.conducting > 0.0
        if anywhere(conducting):
            active = True
            next_a = 2.0 * now_a - pole.previous_a
            at_zero = (now_a * next_a <= 0.0) | (now_a * pole.previous_a < 0.0)
            at_zero = at_zero | (absolute(now_a) < EXTINCT_A)
            opening = conducting & (pole.open_step <= step) & at_zero
            pole.conducting = where(opening, 0.0, pole.conducting)
            pole.opened_step = where(opening, step + 1, pole.opened_step)
            pole.previous_a = now_a
            _redraw_arc(pole, now_a)
        if anywhere(pole.close_step == step):
            active = True
            pole.conducting = where(pole.close_step == step, 1.0, pole.conducting)
    return active


@kernel
def _redraw_arc(pole: Pole, current_a: Lanes) -> None:
    """New values where the voltage passes zero: the arc is out, so nothing jumps."""
    due = (pole.polarity * current_a < 0.0) & (pole.scatter > 0.0)
    if anywhere(due):
        pole.resistance_ohm = where(due, pole.mean_ohm * _draw(pole, due), pole.resistance_ohm)
        pole.low_v = where(due, pole.mean_low_v * _draw(pole, due), pole.low_v)
        pole.high_v = where(due, pole.mean_high_v * _draw(pole, due), pole.high_v)
    pole.polarity = where(pole.region != 0.0, pole.region, where(due, 0.0, pole.polarity))


@kernel
def _draw(pole: Pole, due: Lanes) -> Lanes:
    """A factor within 1 ± scatter. Park and Miller's generator is exact in doubles."""
    pole.random = where(due, (48271.0 * pole.random) % RANDOM_MODULUS, pole.random)
    return 1.0 + pole.scatter * (pole.random * (2 / RANDOM_MODULUS) - 1.0)


@kernel
def compensate(events: Poles, x: Rows, nodes: int, current_a: Lanes, first_stage: bool) -> None:
    count = len(events.poles)
    weights, inductor_ohm = rows(events.tap_weights), rows(events.inductor_ohm)
    for k in range(count):
        pole = at(events.poles, k)
        driving_v = pole.flux_v - pole.capacitor_v
        for tap in range(len(events.tap_nodes)):
            driving_v += weights[tap * count + k] * x.solved_v[events.tap_nodes[tap]]
        for j in range(count):
            driving_v += inductor_ohm[k * count + j] * current_a[j]
        pole.driving_v = driving_v

    # A pole that opens in this step is led to zero so that stage 2 starts there. Cutting it in
    # one stage would leave a slope behind, and with it a spike across any inductance.
    landing = 1 - 1 / REACH if first_stage else 0.0
    for _ in range(MAX_ITERATIONS):
        _solve_currents(events, current_a, landing)
        if not _move_regions(events):
            break

    reach = REACH if first_stage else 1.0
    response_ohm = rows(events.response_ohm)
    for k in range(count):
        pole = at(events.poles, k)
        solved_a = pole.solved_a
        current_a[k] += reach * (solved_a - current_a[k])
        pole.capacitor_v += reach * pole.capacitor_ohm * solved_a
        flux_v = where(pole.region == 0.0, pole.slope_ohm * solved_a, _plateau_v(pole))
        pole.flux_v += reach * (pole.is_core * flux_v - pole.flux_v)
        if anywhere(solved_a != 0.0):
            for n in range(nodes):
                x.solved_v[n] -= response_ohm[k * nodes + n] * solved_a


@kernel
def _plateau_v(pole: Pole) -> Lanes:
    return where(pole.region > 0.0, pole.high_v, where(pole.region < 0.0, pole.low_v, 0.0))


@kernel
def _solve_currents(events: Poles, current_a: Lanes, landing: float) -> None:
    """Gaussian elimination. The row of a pole that does not conduct just states its current."""
    count = len(events.poles)
    z, fixed_ohm = rows(events.scratch), rows(events.impedance_ohm)
    for k in range(count):
        pole = at(events.poles, k)
        on = pole.conducting > 0.0
        for j in range(count):
            z[k * count + j] = where(on, fixed_ohm[k * count + j], 0.0)
        own_ohm = pole.resistance_ohm + pole.capacitor_ohm
        own_ohm += where(pole.region == 0.0, pole.slope_ohm, 0.0)
        z[k * count + k] += where(on, own_ohm, 1.0)
        pole.solved_a = where(on, pole.driving_v - _plateau_v(pole), landing * current_a[k])
    for k in range(count):
        inverse = each(1.0) / z[k * count + k]
        z[k * count + k] = inverse
        for below in range(k + 1, count):
            ratio = z[below * count + k] * inverse
            for j in range(k + 1, count):
                z[below * count + j] -= ratio * z[k * count + j]
            at(events.poles, below).solved_a -= ratio * at(events.poles, k).solved_a
    for k in range(count - 1, -1, -1):
        pole = at(events.poles, k)
        for j in range(k + 1, count):
            pole.solved_a -= z[k * count + j] * at(events.poles, j).solved_a
        pole.solved_a *= z[k * count + k]


@kernel
def _move_regions(events: Poles) -> bool:
    """Move each pole one region toward its solution: jumping over the slope could cycle."""
    moved = False
    for k in range(len(events.poles)):
        pole = at(events.poles, k)
        trial_v = pole.slope_ohm * pole.solved_a
        wanted = where(trial_v > pole.high_v, 1.0, where(trial_v < pole.low_v, -1.0, 0.0))
        if anywhere(wanted != pole.region):
            pole.region = where(wanted * pole.region < 0.0, 0.0, wanted)
            moved = True
    return moved
