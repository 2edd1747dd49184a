"""The events of a batch of cases, lane by lane."""

import math
from collections.abc import Sequence

import numpy as np

from faultlab_simulator.assembly.equations import Discretised
from faultlab_simulator.case import Case
from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.events import Cloud, Poles, Switching
from faultlab_simulator.kernel import farm, lanes, poles
from faultlab_simulator.kernel.lanes import LANES, Table
from faultlab_simulator.photovoltaics import SUN_W_M2
from faultlab_simulator.ports import Ports


def pole_tables(system: Discretised, batch: Sequence[Ports]) -> poles.Poles:
    count, nodes = max(len(ports.used) for ports in batch), system.model.circuit.nodes
    table = poles.Pole.table(count)
    table["close_step"] = table["open_step"] = table["opened_step"] = table["high_v"] = math.inf
    table["low_v"] = -math.inf
    impedance_ohm, inductor_ohm, inverse = lanes.zeros((3, count, count, LANES))
    paths, pivot_ohm = np.zeros((nodes, count, LANES)), system.factored.pivot_ohm
    for lane, ports in enumerate(batch):
        own = len(ports.used)
        path = paths[:, :own, lane] = system.factored.forward(ports.incidence)
        inductor_ohm[:own, :own, lane] = ports.l_h / system.stage_s
        thevenin_ohm = path.T * pivot_ohm @ path
        impedance_ohm[:own, :own, lane] = (
            thevenin_ohm + ports.shared_r_ohm + ports.l_h / system.stage_s
        )
        for k, (switching, bank) in enumerate(zip(ports.switchings, ports.poles, strict=True)):
            for name, value in _pole_values(switching, bank, system).items():
                table[name][3 * k : 3 * k + 3, lane] = value
    by_event = paths.reshape(nodes, count // 3, 3, LANES).swapaxes(0, 1)
    event, node = np.nonzero(by_event.any(axis=(2, 3)))
    taps = poles.Tap.table(len(node))
    taps["node"], taps["pivot_ohm"] = node, pivot_ohm[node]
    taps["a"], taps["b"], taps["c"] = by_event[event, node].swapaxes(0, 1)
    bounds = np.searchsorted(event, range(count // 3 + 1))
    return poles.Poles(table, impedance_ohm, inductor_ohm, taps, bounds, inverse)


def _pole_values(switching: Switching, bank: Poles, system: Discretised) -> dict[str, object]:
    used = np.array([phase in bank.phases for phase in "ABC"])
    start_s = math.inf if switching.start_s is None else switching.start_s
    to_volts = 1 / system.stage_s if bank.is_core else 1.0
    low_v, high_v = np.multiply([bank.low, bank.high], to_volts)
    return {
        "close_step": np.where(
            used, np.round(np.add(start_s, bank.delays_s) / system.step_s), np.inf
        ),
        "open_step": np.round(switching.stop_s / system.step_s),
        "conducting": used & (switching.start_s is None),
        "resistance_ohm": bank.r_ohm,
        "capacitor_ohm": system.stage_s / bank.c_f,
        "slope_ohm": bank.slope * to_volts,
        "low_v": low_v,
        "high_v": high_v,
        "is_core": bank.is_core,
        "scatter": bank.scatter,
        "mean_ohm": bank.r_ohm,
        "mean_low_v": low_v,
        "mean_high_v": high_v,
        "random": 1
        + pow(7, bank.seed + 99, int(poles.RANDOM_MODULUS)) % (poles.RANDOM_MODULUS - 1),
    }


def clear_samples(table: Table, lane: int, ports: Ports, steps_per_sample: int) -> list[int | None]:
    opened = np.where(ports.used, table["opened_step"][: len(ports.used), lane], -math.inf)
    last_steps = opened.reshape(-1, 3).max(axis=1)
    return [math.ceil(step / steps_per_sample) if step < math.inf else None for step in last_steps]


def sky_table(system: Discretised, cases: Sequence[Case]) -> Table:
    sky = farm.Sky.table(1)
    suns = system.model.point.irradiance_w_m2 / SUN_W_M2
    sky["suns"] = sky["lowest"] = sky["highest"] = suns
    for lane, case in enumerate(cases):
        clouds = [event for event in case.events if isinstance(event, Cloud)]
        if len(clouds) > (system.model.array is not None):
            raise FaultlabError("A cloud needs a PV farm, and a case takes only one cloud.")
        for cloud in clouds:
            sky["ramp_step"][0, lane] = round(cloud.start_s / system.step_s)
            sky["suns_per_step"][0, lane] = cloud.ramp_w_m2_per_s / SUN_W_M2 * system.step_s
            sky["lowest"][0, lane] = max(suns - abs(cloud.change_w_m2) / SUN_W_M2, 0.0)
            sky["highest"][0, lane] = suns + abs(cloud.change_w_m2) / SUN_W_M2
    return sky
