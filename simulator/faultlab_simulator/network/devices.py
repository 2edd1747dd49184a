"""What hangs on a bus: sources, loads and static generators, read from their tables."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.network.settings import Assumed, GridSettings
from faultlab_simulator.network.tables import Element
from faultlab_simulator.network.transformers import Neutral


@dataclass(frozen=True)
class Source:
    point: int
    nominal_v: float
    terminal_pu: complex
    z_ohm: complex
    z0_ohm: Neutral


@dataclass(frozen=True)
class Load:
    point: int
    nominal_v: float
    power_va: NDArray[np.complex128]
    """Of each phase, or of AB, BC and CA, at nominal voltage."""
    connection: str
    """grounded, ungrounded or delta."""
    impedance_share: complex = 0j
    """Of the active power in its real part, of the reactive power in its imaginary part."""
    current_share: complex = 0j

    def factors(self, voltage_pu: float) -> complex:
        """By how much the active and the reactive power differ from nominal at this voltage."""
        z, i = self.impedance_share, self.current_share
        return (1 + 1j) + z * (voltage_pu**2 - 1) + i * (voltage_pu - 1)


@dataclass(frozen=True)
class Generator:
    index: int
    point: int
    nominal_v: float
    power_va: complex
    rating_va: float


def read_source(
    source: Element, point: int, nominal_v: float, neutral: Neutral, assumed: Assumed
) -> Source:
    def given(field: str, assume: str, zero: bool = True) -> float:
        return source.size(field, getattr(assumed, assume), assume=assume, zero=zero)

    current_ka = assumed.source_short_circuit_ka
    default_mva = None if current_ka is None else math.sqrt(3) * current_ka * nominal_v / 1e3
    power_mva = source.size(
        "s_sc_max_mva", default_mva, assume="source_short_circuit_ka", zero=False
    )
    direction = complex(given("rx_max", "source_r_over_x"), 1.0)
    z_ohm = nominal_v**2 / (1e6 * power_mva) * direction / abs(direction)
    x0_ohm = z_ohm.imag * given("x0x_max", "source_x0_over_x1", zero=False)
    z0_ohm = x0_ohm * complex(given("r0x0_max", "source_r0_over_x0"), 1.0)
    angle_rad = math.radians(source.number("va_degree", 0.0))
    terminal_pu = cmath.rect(source.size("vm_pu", zero=False), angle_rad)
    return Source(
        point, nominal_v, terminal_pu, z_ohm, None if neutral is None else z0_ohm + 3 * neutral
    )


def read_load(load: Element, point: int, nominal_v: float, settings: GridSettings) -> Load:
    if load.table == "asymmetric_load":
        power_va = np.array([_power_va(load, f"_{phase}") for phase in "abc"])
    else:
        power_va = np.full(3, _power_va(load) / 3)
    if (power_va.real < 0).any():
        raise FaultlabError(f"{load} gives power, which no impedance does. Make it an sgen.")

    def share(kind: str) -> complex:
        both = load.number(f"const_{kind}_percent", 0.0)  # written by pandapower 2
        return complex(*(load.number(f"const_{kind}_{x}_percent", both) for x in "pq")) / 100

    connection = "grounded" if settings.earths_loads_at(nominal_v) else "ungrounded"
    if load.fields.get("type") == "delta":
        connection = "delta"
    return Load(point, nominal_v, power_va, connection, share("z"), share("i"))


def shunt_admittance_s(shunt: Element, nominal_v: float) -> complex:
    if shunt.fields.get("step_dependency_table"):
        raise FaultlabError(f"{shunt} takes its steps from a table, which faultlab cannot model.")
    power_va = 1e6 * complex(shunt.size("p_mw", 0.0), shunt.number("q_mvar"))
    rated_v = 1e3 * shunt.size("vn_kv", nominal_v / 1e3, zero=False)
    return (power_va * shunt.size("step", 1)).conjugate() / rated_v**2


def read_generator(sgen: Element, point: int, nominal_v: float, assumed: Assumed) -> Generator:
    power_va = _power_va(sgen)
    rating_va = 1e6 * sgen.size("sn_mva", 0.0)
    # An inverter gives a little over its rating; well over it, the rating cannot be meant.
    if abs(power_va) > 1.1 * rating_va:
        if assumed.sgen_rating_over_power is None:
            raise FaultlabError(
                f"{sgen} has no sn_mva that covers its {abs(power_va) / 1e6:g} MVA. Add it to the "
                "network, or set network.assumed.sgen_rating_over_power in the suite."
            )
        rating_va = assumed.sgen_rating_over_power * abs(power_va)
    return Generator(sgen.index, point, nominal_v, power_va, rating_va)


def _power_va(element: Element, phase: str = "") -> complex:
    power_mva = complex(element.number(f"p{phase}_mw"), element.number(f"q{phase}_mvar", 0.0))
    return 1e6 * power_mva * element.size("scaling", 1.0)
