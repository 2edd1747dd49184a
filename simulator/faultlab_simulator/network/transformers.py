"""Two-winding transformers, with their taps, phase shift and zero sequence."""

import cmath
import math
import re
from dataclasses import dataclass

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.network.circuit import ALPHA, BETA, ZERO, Circuit, Terminal
from faultlab_simulator.network.settings import Assumed
from faultlab_simulator.network.tables import Element

VECTOR_GROUP = re.compile(r"(d|yn?|zn?)(d|yn?|zn?)(\d*)", re.IGNORECASE)

Neutral = complex | None
"""The impedance from a star point to earth; None where there is no such path."""


@dataclass(frozen=True)
class Transformer:
    terminals: tuple[Terminal, Terminal]
    series_branch: int
    """The α branch, whose current enters at the high-voltage side. β follows it."""
    ratio: complex
    """The high voltage over the low one, in positive sequence without load."""
    z_ohm: complex
    """Seen from the high-voltage side."""


def vector_group(trafo: Element) -> str | None:
    group = str(trafo.fields.get("vector_group", "")).strip()
    return None if group in ("", "nan", "None") else group  # pandas spells a missing one so


def windings(trafo: Element, assumed: Assumed) -> tuple[str, str]:
    """The connection of each side: d, y, yn, z or zn."""
    default = next((v.group for v in assumed.vector_groups if v.trafo == trafo.index), None)
    group = vector_group(trafo) or default
    if group is None:
        raise FaultlabError(
            f"{trafo} has no vector_group. "
            "Add it to the network, or to network.assumed.vector_groups in the suite."
        )
    match = VECTOR_GROUP.fullmatch(group)
    if match is None:
        raise FaultlabError(f"{trafo}: vector_group is {group!r}, not a group like Dyn5 or YNd1.")
    return match[1].lower(), match[2].lower()


def lacks_clock(trafo: Element, group: str) -> bool:
    """Whether a star faces a delta or a zigzag with no shift, which no transformer does."""
    return group.lower().count("y") == 1 and trafo.number("shift_degree", 0.0) == 0


def shift_degree(trafo: Element, assumed: Assumed) -> float:
    """The network's, unless that was left at an impossible 0: then the vector group's."""
    if not lacks_clock(trafo, "".join(windings(trafo, assumed))):
        return trafo.number("shift_degree", 0.0)
    listed = (v.group for v in assumed.vector_groups if v.trafo == trafo.index)
    for group in (vector_group(trafo) or "", *listed):
        if (match := VECTOR_GROUP.fullmatch(group)) and int(match[3] or 0) % 2:
            return 30.0 * int(match[3])
    raise FaultlabError(
        f"{trafo} has shift_degree 0, but its windings shift by an odd multiple of 30°. Set that, "
        "or give a clock number, as in Dyn5, there or in network.assumed.vector_groups."
    )


def short_circuit_pu(trafo: Element) -> complex:
    return _impedance_pu(trafo, trafo.size("vk_percent", zero=False), trafo.size("vkr_percent"))


def rating_va(trafo: Element) -> float:
    return 1e6 * trafo.size("sn_mva", zero=False) * trafo.size("parallel", 1, zero=False)


def add_transformer(
    circuit: Circuit, trafo: Element, ends: list[int], neutrals: list[Neutral], assumed: Assumed
) -> Transformer:
    high, low = ends
    high_v, low_v = (_tapped_v(trafo, side) for side in ("hv", "lv"))
    ratio = high_v / low_v * cmath.exp(1j * math.radians(shift_degree(trafo, assumed)))
    base_ohm = [abs(v) ** 2 / rating_va(trafo) for v in (high_v, low_v)]
    z_ohm = short_circuit_pu(trafo) * base_ohm[0]

    # Turning the αβ plane advances the positive sequence and retards the negative one.
    first = circuit.add_impedance(
        {high + ALPHA: 1.0, low + ALPHA: -ratio.real, low + BETA: ratio.imag}, z_ohm
    )
    circuit.add_impedance(
        {high + BETA: 1.0, low + ALPHA: -ratio.imag, low + BETA: -ratio.real}, z_ohm
    )
    for point, base in zip(ends, base_ohm, strict=True):
        for axis in (ALPHA, BETA):
            circuit.add_admittance({point + axis: 1.0}, _magnetising_pu(trafo) / (2 * base))
    _add_zero_sequence(circuit, trafo, ends, neutrals, base_ohm, assumed)
    branches = list(range(first, len(circuit.branches)))
    return Transformer((Terminal(high, branches), Terminal(low, branches)), first, ratio, z_ohm)


def _impedance_pu(trafo: Element, vk_percent: float, vkr_percent: float) -> complex:
    if vkr_percent >= vk_percent:
        raise FaultlabError(
            f"{trafo}: the resistive short-circuit voltage, {vkr_percent:g}%, "
            f"must be below the whole, {vk_percent:g}%."
        )
    return complex(vkr_percent, math.sqrt(vk_percent**2 - vkr_percent**2)) / 100


def _magnetising_pu(trafo: Element) -> complex:
    loss_pu = trafo.size("pfe_kw", 0.0) / (1e3 * trafo.size("sn_mva"))
    current_pu = trafo.size("i0_percent", 0.0) / 100
    return complex(loss_pu, -math.sqrt(max(current_pu**2 - loss_pu**2, 0.0)))


def _tapped_v(trafo: Element, side: str) -> complex:
    """The rated voltage of one side as its tap changers move it, by pandapower's rules."""
    voltage = complex(1e3 * trafo.size(f"vn_{side}_kv", zero=False))
    if trafo.fields.get("tap_dependency_table") or trafo.fields.get("tap_dependent_impedance"):
        raise FaultlabError(f"{trafo} takes its taps from a table, which faultlab cannot model.")
    for tap in ("tap", "tap2"):
        is_set = {f"{tap}_pos", f"{tap}_neutral"} <= trafo.fields.keys()
        if trafo.fields.get(f"{tap}_side") != side or not is_set:
            continue
        steps = trafo.number(f"{tap}_pos") - trafo.number(f"{tap}_neutral")
        share = steps * trafo.number(f"{tap}_step_percent", 0.0) / 100
        step_rad = math.radians(trafo.number(f"{tap}_step_degree", 0.0))
        kind = trafo.fields.get(f"{tap}_changer_type")
        if f"{tap}_phase_shifter" in trafo.fields:  # written by pandapower 2
            kind = "Ideal" if trafo.fields[f"{tap}_phase_shifter"] else "Ratio"
        if kind == "Ideal":
            voltage *= cmath.exp(1j * (steps * step_rad or 2 * math.asin(share / 2)))
        elif kind in ("Ratio", "Symmetrical"):
            voltage *= 1 + share * cmath.exp(1j * step_rad)
    return voltage


def _add_zero_sequence(
    circuit: Circuit,
    trafo: Element,
    ends: list[int],
    neutrals: list[Neutral],
    base_ohm: list[float],
    assumed: Assumed,
) -> None:
    earthed = {side: z for side, z in enumerate(neutrals) if z is not None}
    if not earthed:
        return
    connection = windings(trafo, assumed)
    z0_pu = _zero_sequence_pu(trafo, assumed)
    if connection == ("yn", "yn") and len(earthed) == 2:
        # A T: both leakage arms meet at the core. Clock numbers 2, 6 and 10 reverse a winding.
        turns = math.sqrt(base_ohm[0] / base_ohm[1])
        turns *= -1 if round(trafo.number("shift_degree", 0.0) / 30) % 4 == 2 else 1
        high_share = min(max(trafo.size("si0_hv_partial", 0.5), 0.01), 0.99)
        core = circuit.add_node()
        for side, (share, weight) in enumerate([(high_share, 1.0), (1 - high_share, 1 / turns)]):
            z_ohm = share * z0_pu * base_ohm[side] + 3 * earthed[side]
            circuit.add_impedance({ends[side] + ZERO: 1.0, core: -weight}, z_ohm)
        if "mag0_percent" in trafo.fields:
            circuit.add_impedance({core: 1.0}, _core_pu(trafo, z0_pu, assumed) * base_ohm[0])
        return
    for side, neutral_ohm in earthed.items():
        # A zigzag or a delta balances the ampere-turns. Without one, the core has to.
        balanced = connection[side] == "zn" or connection[1 - side] == "d"
        z_pu = z0_pu if balanced else z0_pu + _core_pu(trafo, z0_pu, assumed)
        circuit.add_impedance({ends[side] + ZERO: 1.0}, z_pu * base_ohm[side] + 3 * neutral_ohm)


def _zero_sequence_pu(trafo: Element, assumed: Assumed) -> complex:
    if "vk0_percent" not in trafo.fields and assumed.trafo_z0_over_z1 is not None:
        return assumed.trafo_z0_over_z1 * short_circuit_pu(trafo)
    # In pandapower, 0 stands for the positive-sequence value.
    vk0 = trafo.size("vk0_percent", assume="trafo_z0_over_z1") or trafo.size("vk_percent")
    return _impedance_pu(trafo, vk0, trafo.size("vkr0_percent", 0.0) or trafo.size("vkr_percent"))


def _core_pu(trafo: Element, z0_pu: complex, assumed: Assumed) -> complex:
    percent = trafo.size(
        "mag0_percent", assumed.trafo_mag0_percent, assume="trafo_mag0_percent", zero=False
    )
    direction = complex(trafo.size("mag0_rx", 0.0), 1.0)
    return abs(z0_pu) * percent / 100 * direction / abs(direction)
