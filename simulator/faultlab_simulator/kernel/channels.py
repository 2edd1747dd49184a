"""The analogue side of the recorder: probes, current transformers and anti-alias filters."""

from typing import NamedTuple

from faultlab_simulator.kernel.lanes import (
    LANES,
    Lanes,
    Struct,
    Table,
    at,
    each,
    kernel,
    pick,
    rows,
)
from faultlab_simulator.kernel.maths import limit

CT_LINEAR_S = 5.0
CT_SATURATED_S = 2e-4
"""The magnetising inductance over the burden's resistance, below the knee and above it."""


class Probe(NamedTuple):
    """Each channel is a weighted sum of rows of the state."""

    bounds: Table
    """Channel k takes the terms from bounds[k] up to bounds[k + 1]."""
    rows: Table
    weights: Table


class Channel(Struct):
    has_ct: Lanes
    knee_as: Lanes
    flux_as: Lanes
    """The current transformer's flux, as the integral of the current that it passed on."""


class Biquad(Struct):
    """A second-order section in transposed direct form II. Each channel has two."""

    b0: Lanes
    b1: Lanes
    b2: Lanes
    a1: Lanes
    a2: Lanes
    z1: Lanes
    z2: Lanes


@kernel
def read(probe: Probe, state: Table, channel: int) -> Lanes:
    x, weights, value = rows(state), rows(probe.weights), each(0.0)
    for term in range(probe.bounds[channel], probe.bounds[channel + 1]):
        value += weights[term] * x[probe.rows[term]]
    return value


@kernel
def transform_current(channel: Channel, primary_a: Lanes, step_s: float) -> Lanes:
    """dλ/dt = i − i_magnetising(λ) by backward Euler. What is passed on is dλ/dt."""
    free_as = (channel.flux_as + step_s * primary_a) * (1 / (1 + step_s / CT_LINEAR_S))
    excess_as = free_as - limit(free_as, channel.knee_as)
    flux_as = free_as - excess_as * (step_s / (step_s + CT_SATURATED_S))
    secondary_a = (flux_as - channel.flux_as) * (1 / step_s)
    channel.flux_as = flux_as
    return primary_a + channel.has_ct * (secondary_a - primary_a)


@kernel
def low_pass(section: Biquad, value: Lanes) -> Lanes:
    result = section.b0 * value + section.z1
    section.z1 = section.b1 * value - section.a1 * result + section.z2
    section.z2 = section.b2 * value - section.a2 * result
    return result


@kernel
def record(
    probe: Probe,
    state: Table,
    channels: Table,
    filters: Table,
    out: Table,
    sample: int,
    step_s: float,
) -> None:
    """Pass this step through the first `len(channels)` channels; keep it if `sample` ≥ 0."""
    for k in range(len(probe.bounds) - 1 if sample >= 0 else len(channels)):
        value = read(probe, state, k)
        if k < len(channels):
            value = transform_current(at(channels, k), value, step_s)
            value = low_pass(at(filters, 2 * k + 1), low_pass(at(filters, 2 * k), value))
        if sample >= 0:
            for lane in range(LANES):
                if lane < len(out):
                    out[lane, sample, k] = pick(value, lane)
