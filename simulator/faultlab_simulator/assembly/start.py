"""The kernel's state from the steady-state phasors, so that nothing has to start up."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.assembly.equations import Discretised
from faultlab_simulator.case import Case
from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.kernel import farm, inverter, lanes, network
from faultlab_simulator.kernel.lanes import LANES, Table
from faultlab_simulator.kernel.loop import Inputs, State
from faultlab_simulator.model import GENERATOR_CEILING_PU, Converter
from faultlab_simulator.steady import Tone, positive_sequence


class Phasors(NamedTuple):
    """One case's steady state."""

    tones: list[Tone]
    rows: NDArray[np.complex128]
    """(tone, row of the kernel's state)"""


def starting_state(
    system: Discretised,
    cases: Sequence[Case],
    phasors: Sequence[Phasors],
    phase_rad: NDArray,
    inputs: Inputs,
    stages: tuple[Table, Table],
) -> State:
    """The state at the instant when each lane's fundamental has turned by `phase_rad`."""
    orders = np.array([tone.order for tone in phasors[0].tones])
    turns = np.exp(1j * orders[:, None] * phase_rad)
    probe, rows = inputs.probe, system.layout.poles + len(inputs.events.poles)
    turned = np.zeros((len(orders), rows, LANES), dtype=complex)
    for lane, each in enumerate(phasors):
        turned[:, : each.rows.shape[1], lane] = each.rows * turns[:, lane, None]

    integral = (turned / (1j * system.model.omega_rad_s * orders[:, None, None])).real.sum(axis=0)
    channels, filters = stages
    for k in range(len(channels)):
        for term in range(probe.bounds[k], probe.bounds[k + 1]):
            channels["flux_as"][k] += probe.weights[term] * integral[probe.rows[term]]

    fundamentals = [each.tones[0] for each in phasors]
    inverters, active_pu = _inverters(system, cases, fundamentals, turns[0])
    return State(
        lanes.copy(turned.real.sum(axis=0)),
        _source_tones(system, phasors[0].tones, turns),
        inverters,
        _farms(system, inverters, active_pu),
        channels,
        filters,
    )


def _source_tones(system: Discretised, tones: list[Tone], turns: NDArray) -> Table:
    supplies = system.model.supplies
    table = network.Tone.table(len(supplies) * len(tones))
    for k in range(len(table)):
        branch, tone = supplies[k // len(tones)].branch, tones[k % len(tones)]
        emf_v = tone.emf_v[branch : branch + 2, None] * turns[k % len(tones)]
        table["alpha_v"][k], table["beta_v"][k] = emf_v.real
        step_rad = tone.direction * tone.order * system.model.omega_rad_s * system.step_s
        for stage, share in (("first", network.GAMMA), ("second", 1 - network.GAMMA)):
            table[f"{stage}_cos"][k] = math.cos(share * step_rad)
            table[f"{stage}_sin"][k] = math.sin(share * step_rad)
        table["branch"][k] = system.slot[branch]
    return table


def _wiring(system: Discretised, converter: Converter) -> dict[str, float]:
    rating_va = converter.generator.rating_va
    bridge_v = converter.base_v / converter.ratio
    return {
        "active_pu": converter.power_va.real / rating_va,
        "reactive_pu": converter.power_va.imag / rating_va,
        "limit_pu": converter.limit_pu,
        "allowed_pu": converter.limit_pu,
        "ceiling_pu": GENERATOR_CEILING_PU,
        "nominal_rad_s": system.model.circuit.omega_rad_s,
        "pll_integral_rad_s": system.model.omega_rad_s - system.model.circuit.omega_rad_s,
        "pu_per_v": 1 / converter.base_v,
        "pu_per_a": converter.sign * converter.base_v / rating_va,
        "forward_r_pu": converter.path_pu.real,
        "forward_x_pu": converter.path_pu.imag,
        "emf_cos_v": bridge_v.real,
        "emf_sin_v": bridge_v.imag,
        "point": converter.point,
        "measured_branch": system.slot[converter.branch],
        "choke": system.slot[converter.choke],
    }


def _inverters(
    system: Discretised, cases: Sequence[Case], tones: list[Tone], turns: NDArray
) -> tuple[Table, NDArray]:
    """Also returns each inverter's active current."""
    converters = system.model.converters
    table = inverter.Inverter.table(len(converters))
    if not converters:
        return table, np.zeros((0, LANES))
    for k, converter in enumerate(converters):
        for name, value in _wiring(system, converter).items():
            table[name][k] = value
    table["ride_through"] = [inverter.RIDE_THROUGH.index(case.ride_through) for case in cases]
    table["watches_sequences"] = [
        c.array is None or table["ride_through"].any() for c in converters
    ]

    point, branch, choke = np.array([(c.point, c.branch, c.choke) for c in converters]).T
    emf_v, voltage_v, current_a = (
        np.stack([getattr(tone, name) for tone in tones], axis=1) * turns
        for name in ("emf_v", "voltage_v", "current_a")
    )
    pu_per_v = table["pu_per_v"][:, None]
    positive = positive_sequence(voltage_v, point) * pu_per_v
    axis = positive / abs(positive)
    current_dq = positive_sequence(current_a, branch) * table["pu_per_a"][:, None] / axis
    bridge_v = (table["emf_cos_v"] + 1j * table["emf_sin_v"])[:, None]
    path_pu = (table["forward_r_pu"] + 1j * table["forward_x_pu"])[:, None]
    emf_dq = positive_sequence(emf_v, choke) / (bridge_v * axis)
    for (real, imaginary), value in {
        ("cos", "sin"): axis,
        ("positive_x", "positive_y"): positive,
        ("negative_x", "negative_y"): positive_sequence(voltage_v.conj(), point) * pu_per_v,
        ("zero_x", "zero_y"): voltage_v[point + 2] * pu_per_v * math.sqrt(0.5),
        ("integral_d", "integral_q"): emf_dq - abs(positive) - path_pu * current_dq,
    }.items():
        table[real], table[imaginary] = value.real, value.imag
    if converters[0].array is not None:
        table["ceiling_pu"][0] = farm.BRIDGE_V_PER_LINK_V * farm.LINK_V / abs(bridge_v[0])
    for converter, needed, ceiling in zip(
        converters, abs(emf_dq), table["ceiling_pu"], strict=True
    ):
        if (needed > ceiling).any():
            raise FaultlabError(
                f"sgen {converter.generator.index} needs {needed.max():.2f} pu at its bridge, "
                f"and its DC link makes only {ceiling[0]:.2f}."
            )
    return table, current_dq.real


def _farms(system: Discretised, inverters: Table, active_pu: NDArray) -> Table:
    array, settings = system.model.array, system.model.grid.settings.pv_farm
    table = farm.Farm.table(0 if array is None else 1)
    if array is None or settings is None:
        return table
    for name in ("light_a", "dark_a", "series_ohm", "shunt_s", "thermal_v"):
        table[name] = getattr(array, name)
    table["arrays"] = settings.arrays
    table["bridge_pu_per_link_v"] = inverters["ceiling_pu"][0, 0] / farm.LINK_V
    table["mppt_steps"] = max(round(farm.MPPT_PERIOD_S / system.step_s), 1)
    table["junction_v"] = array.voltage_v + array.series_ohm * array.current_a
    table["boost_a"], table["duty"] = array.current_a, array.duty
    table["link_v"], table["link_integral_pu"] = farm.LINK_V, active_pu[0]
    return table
