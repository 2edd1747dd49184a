"""What can happen in a case. All but a cloud are three switched poles on a line.

Times count from the first sample. A pole that is told to open does so at its next current zero.
"""

import math
from dataclasses import dataclass

from faultlab_simulator.network.grid import Place

FLOATING_OHM = 1e9
"""From a star point that is not earthed to earth."""
FAULT_GROUND_OHM = 0.01
ARC_OFF_OHM = 1e9
CAPACITOR_LOSS = 1e-3
WINDING_PU = 0.005
CORE_KNEE_PU, CORE_TOP_PU = (0.0024, 1.2), (1.0, 1.52)
"""Two (current, flux) points of the magnetising curve, which also passes through zero."""

Three = tuple[float, float, float]


@dataclass(frozen=True)
class Poles:
    """Each of `phases` runs through the same series branch to a star point, and on to earth."""

    phases: str
    ground_ohm: float
    r_ohm: float
    l_h: float = 0.0
    c_f: float = math.inf
    delays_s: Three = (0.0, 0.0, 0.0)
    # A term clip(slope · i, low, high) for each phase: volts for an arc, webers for a core.
    slope: float = 0.0
    low: Three = (-math.inf,) * 3
    high: Three = (math.inf,) * 3
    is_core: bool = False
    scatter: float = 0.0
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Switching:
    """Something that is connected at `place`. `start_s=None` means that it always was."""

    place: Place
    start_s: float | None
    stop_s: float = math.inf

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Fault(Switching):
    """`resistance_ohm` in each faulted phase to a common point, so AB sees it twice."""

    fault_type: str
    resistance_ohm: float

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        ground_ohm = FAULT_GROUND_OHM if self.fault_type.endswith("G") else FLOATING_OHM
        return Poles(self.fault_type.removesuffix("G"), ground_ohm, self.resistance_ohm)


@dataclass(frozen=True, kw_only=True)
class Arc(Switching):
    """Emanuel's two-diode arc to earth: no current between −`negative_v` and `positive_v`.

    The voltages and the resistance are redrawn within ±`scatter` each half cycle.
    """

    phase: str
    positive_v: float
    negative_v: float
    resistance_ohm: float
    scatter: float = 0.1
    seed: int = 0

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        return Poles(
            self.phase,
            0.0,
            self.resistance_ohm,
            slope=ARC_OFF_OHM,
            low=(-self.negative_v,) * 3,
            high=(self.positive_v,) * 3,
            scatter=self.scatter,
            seed=self.seed,
        )


@dataclass(frozen=True, kw_only=True)
class Capacitor(Switching):
    """An uncharged wye bank, whose poles close `delays_s` after the start."""

    power_var: float
    delays_s: Three = (0.0, 0.0, 0.0)
    grounded: bool = True

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        x_ohm = nominal_v**2 / self.power_var
        return Poles(
            "ABC",
            0.0 if self.grounded else FLOATING_OHM,
            CAPACITOR_LOSS * x_ohm,
            c_f=1 / (omega_rad_s * x_ohm),
            delays_s=self.delays_s,
        )


@dataclass(frozen=True, kw_only=True)
class Load(Switching):
    """R in series with L. Without earth, a single-phase load lies between it and the next phase."""

    power_w: float
    power_factor: float = 1.0
    phases: str = "ABC"
    grounded: bool = True

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        phases = self.phases
        if not self.grounded and len(phases) == 1:
            phases = {"A": "AB", "B": "BC", "C": "CA"}[phases]
        pole_v = nominal_v / (math.sqrt(3) if self.grounded or len(phases) == 3 else 2)
        z_ohm = pole_v**2 * len(phases) * self.power_factor / self.power_w
        return Poles(
            phases,
            0.0 if self.grounded else FLOATING_OHM,
            z_ohm * self.power_factor,
            z_ohm * math.sqrt(1 - self.power_factor**2) / omega_rad_s,
        )


@dataclass(frozen=True, kw_only=True)
class MotorStart(Switching):
    """An induction motor at standstill, as it still nearly is a few tenths of a second on."""

    rating_va: float
    current_ratio: float
    power_factor: float

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        locked_rotor = Load(
            place=self.place,
            start_s=self.start_s,
            power_w=self.rating_va * self.current_ratio * self.power_factor,
            power_factor=self.power_factor,
            grounded=False,
        )
        return locked_rotor.poles(nominal_v, omega_rad_s)


@dataclass(frozen=True, kw_only=True)
class Inrush(Switching):
    """An unloaded wye bank of three single-phase transformers, each with its residual flux."""

    rating_va: float
    residual_flux_pu: Three = (0.0, 0.0, 0.0)
    grounded: bool = True

    def poles(self, nominal_v: float, omega_rad_s: float) -> Poles:
        base_ohm = nominal_v**2 / self.rating_va
        base_wb = math.sqrt(2 / 3) * nominal_v / omega_rad_s
        (knee_i, knee_flux), (top_i, top_flux) = CORE_KNEE_PU, CORE_TOP_PU
        linear_pu, saturated_pu = knee_flux / knee_i, (top_flux - knee_flux) / (top_i - knee_i)
        iron_wb = base_wb * (1 - saturated_pu / linear_pu)

        def room_wb(flux_pu: float) -> Three:
            a, b, c = ((flux_pu - residual) * iron_wb for residual in self.residual_flux_pu)
            return a, b, c

        return Poles(
            "ABC",
            0.0 if self.grounded else FLOATING_OHM,
            WINDING_PU * base_ohm,
            saturated_pu * base_ohm / omega_rad_s,
            slope=(linear_pu - saturated_pu) * base_ohm / omega_rad_s,
            low=room_wb(-knee_flux),
            high=room_wb(knee_flux),
            is_core=True,
        )


@dataclass(frozen=True, kw_only=True)
class Cloud:
    """The irradiance on the PV farm ramps until it has changed by `change_w_m2`, or is zero."""

    start_s: float
    ramp_w_m2_per_s: float
    change_w_m2: float = math.inf


Event = Switching | Cloud
