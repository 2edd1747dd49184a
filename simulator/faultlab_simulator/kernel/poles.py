"""Events as switched poles that draw current from the healthy network (compensation).

The network's matrix is without them. Between its two substitutions, the poles see its open-circuit
voltages u behind its Thévenin impedance, and take their currents out of what is injected:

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
    given: Lanes
    """The right side of its equation: volts while it conducts, else amperes."""
    solved_a: Lanes


class Tap(Struct):
    """A row of L⁻¹ times the poles' incidence, which is zero off their path to the last node."""

    a: Lanes
    b: Lanes
    c: Lanes
    pivot_ohm: float
    node: int


class Poles(NamedTuple):
    """Matrices are stored row by row."""

    poles: Table
    impedance_ohm: Table
    """(pole, pole): all that is linear and constant."""
    inductor_ohm: Table
    """(pole, pole): L / γh"""
    taps: Table
    tap_bounds: Table
    """Event k, which has poles 3k to 3k + 2, has the taps from bounds[k] up to bounds[k + 1]."""
    inverse: Table
    """(pole, pole): of the poles' equations, as they are now switched."""


@kernel
def switch(events: Poles, current_a: Lanes, step: int, first_step: bool) -> bool:
    """Close and open poles at the start of a step. Returns whether any takes part in it."""
    active = changed = False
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
            changed |= _redraw_arc(pole, now_a) | anywhere(opening)
        if anywhere(pole.close_step == step):
            active = changed = True
            pole.conducting = where(pole.close_step == step, 1.0, pole.conducting)
    if changed or first_step:
        _invert(events)
    return active


@kernel
def _redraw_arc(pole: Pole, current_a: Lanes) -> bool:
    """New values where the voltage passes zero: the arc is out, so nothing jumps."""
    due = (pole.polarity * current_a < 0.0) & (pole.scatter > 0.0)
    if anywhere(due):
        pole.resistance_ohm = where(due, pole.mean_ohm * _draw(pole, due), pole.resistance_ohm)
        pole.low_v = where(due, pole.mean_low_v * _draw(pole, due), pole.low_v)
        pole.high_v = where(due, pole.mean_high_v * _draw(pole, due), pole.high_v)
    pole.polarity = where(pole.region != 0.0, pole.region, where(due, 0.0, pole.polarity))
    return anywhere(due)


@kernel
def _draw(pole: Pole, due: Lanes) -> Lanes:
    """A factor within 1 ± scatter. Park and Miller's generator is exact in doubles."""
    pole.random = where(due, (48271.0 * pole.random) % RANDOM_MODULUS, pole.random)
    return 1.0 + pole.scatter * (pole.random * (2 / RANDOM_MODULUS) - 1.0)


@kernel
def compensate(events: Poles, x: Rows, current_a: Lanes, first_stage: bool) -> None:
    count = len(events.poles)
    inductor_ohm = rows(events.inductor_ohm)
    for k in range(count):
        pole = at(events.poles, k)
        driving_v = pole.flux_v - pole.capacitor_v
        for j in range(count):
            driving_v += inductor_ohm[k * count + j] * current_a[j]
        pole.driving_v = driving_v
    for event in range(count // 3):
        _add_open_circuit_voltages(events, x, event)

    # A pole that opens in this step is led to zero so that stage 2 starts there. Cutting it in
    # one stage would leave a slope behind, and with it a spike across any inductance.
    landing = 1 - 1 / REACH if first_stage else 0.0
    for _ in range(MAX_ITERATIONS):
        _solve_currents(events, current_a, landing)
        if not _move_regions(events):
            break
        _invert(events)

    reach = REACH if first_stage else 1.0
    for k in range(count):
        pole = at(events.poles, k)
        solved_a = pole.solved_a
        current_a[k] += reach * (solved_a - current_a[k])
        pole.capacitor_v += reach * pole.capacitor_ohm * solved_a
        flux_v = where(pole.region == 0.0, pole.slope_ohm * solved_a, _plateau_v(pole))
        pole.flux_v += reach * (pole.is_core * flux_v - pole.flux_v)
    for event in range(count // 3):
        _draw_currents(events, x, event)


@kernel
def _three(events: Poles, event: int) -> tuple[Pole, Pole, Pole]:
    first = 3 * event
    return at(events.poles, first), at(events.poles, first + 1), at(events.poles, first + 2)


@kernel
def _add_open_circuit_voltages(events: Poles, x: Rows, event: int) -> None:
    a, b, c = _three(events, event)
    va, vb, vc = a.driving_v, b.driving_v, c.driving_v
    for k in range(events.tap_bounds[event], events.tap_bounds[event + 1]):
        tap = at(events.taps, k)
        node_v = tap.pivot_ohm * x.injected_a[tap.node]
        va, vb, vc = va + tap.a * node_v, vb + tap.b * node_v, vc + tap.c * node_v
    a.driving_v, b.driving_v, c.driving_v = va, vb, vc


@kernel
def _draw_currents(events: Poles, x: Rows, event: int) -> None:
    a, b, c = _three(events, event)
    ia, ib, ic = a.solved_a, b.solved_a, c.solved_a
    for k in range(events.tap_bounds[event], events.tap_bounds[event + 1]):
        tap = at(events.taps, k)
        x.injected_a[tap.node] -= tap.a * ia + tap.b * ib + tap.c * ic


@kernel
def _plateau_v(pole: Pole) -> Lanes:
    return where(pole.region > 0.0, pole.high_v, where(pole.region < 0.0, pole.low_v, 0.0))


@kernel
def _invert(events: Poles) -> None:
    """By Gauss and Jordan. The row of a pole that does not conduct just states its current."""
    count = len(events.poles)
    m, fixed_ohm = rows(events.inverse), rows(events.impedance_ohm)
    for k in range(count):
        pole = at(events.poles, k)
        on = pole.conducting > 0.0
        for j in range(count):
            m[k * count + j] = where(on, fixed_ohm[k * count + j], 0.0)
        own_ohm = pole.resistance_ohm + pole.capacitor_ohm
        own_ohm += where(pole.region == 0.0, pole.slope_ohm, 0.0)
        m[k * count + k] += where(on, own_ohm, 1.0)
    for k in range(count):
        scale = 1.0 / m[k * count + k]
        m[k * count + k] = each(1.0)
        for j in range(count):
            m[k * count + j] *= scale
        for other in range(count):
            if other != k:
                ratio = m[other * count + k]
                m[other * count + k] = each(0.0)
                for j in range(count):
                    m[other * count + j] -= ratio * m[k * count + j]


@kernel
def _solve_currents(events: Poles, current_a: Lanes, landing: float) -> None:
    count, inverse = len(events.poles), rows(events.inverse)
    for k in range(count):
        pole = at(events.poles, k)
        linear_v = pole.driving_v - _plateau_v(pole)
        pole.given = where(pole.conducting > 0.0, linear_v, landing * current_a[k])
    for k in range(count):
        solved_a = each(0.0)
        for j in range(count):
            solved_a += inverse[k * count + j] * at(events.poles, j).given
        at(events.poles, k).solved_a = solved_a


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
