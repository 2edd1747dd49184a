"""The DC side of a PV farm: arrays, boost stages with MPPT, and the link.

The arrays are alike and see the same sun, so they move alike: one is integrated, with its boost
stage and its tracker, and the link receives `arrays` times its current.
"""

import math

from faultlab_simulator.kernel.inverter import Inverter
from faultlab_simulator.kernel.lanes import Lanes, Struct, each, kernel, where
from faultlab_simulator.kernel.maths import clip, exp, limit, maximum
from faultlab_simulator.kernel.network import Rows

ARRAY_F = 100e-6
BOOST_H, BOOST_OHM = 5e-3, 5e-3
MPPT_PERIOD_S, MPPT_DUTY_PER_S = 100e-6, 0.2
LOWEST_DUTY, HIGHEST_DUTY = 0.40, 0.60
LINK_V, LINK_F = 500.0, 50e-3
LINK_KP, LINK_KI = 7.0, 800.0
BRIDGE_V_PER_LINK_V = math.sqrt(3 / 2) / 2
"""The αβ voltage at a modulation of 1."""

SHOWN = ("dc_link_v", "pll_frequency_hz", "array_voltage_v", "array_power_w")


class Farm(Struct):
    junction_v: Lanes
    """The voltage across the array's diode, from which its current follows without iteration."""
    boost_a: Lanes
    duty: Lanes
    observed_v: Lanes
    observed_w: Lanes
    link_v: Lanes
    link_integral_pu: Lanes

    # One array's single-diode model at 1000 W/m². Light and shunt go with the irradiance.
    light_a: float
    dark_a: float
    series_ohm: float
    shunt_s: float
    thermal_v: float
    arrays: float
    bridge_pu_per_link_v: float
    mppt_steps: int


class Sky(Struct):
    """Irradiance in suns, of 1000 W/m²: constant, then a ramp that ends at a bound."""

    suns: Lanes
    ramp_step: Lanes
    suns_per_step: Lanes
    lowest: Lanes
    highest: Lanes


@kernel
def link_reference(farm: Farm, inverter: Inverter, step_s: float) -> Lanes:
    """The active current that holds the link: PI((v − 500 V) / 500 V)."""
    error = farm.link_v * (1 / LINK_V) - 1.0
    integral_pu = limit(farm.link_integral_pu + (LINK_KI * step_s) * error, inverter.allowed_pu)
    farm.link_integral_pu = integral_pu
    inverter.ceiling_pu = farm.bridge_pu_per_link_v * farm.link_v
    return limit(LINK_KP * error + integral_pu, inverter.limit_pu)


@kernel
def advance(
    farm: Farm, inverter: Inverter, sky: Sky, x: Rows, shown: Lanes, step: int, step_s: float
) -> None:
    """One step of the DC side, once the network has taken its own."""
    ramped = sky.suns_per_step * maximum(step - sky.ramp_step, 0.0)
    array_v, array_a = _array(farm, clip(sky.suns + ramped, sky.lowest, sky.highest), step_s)
    if step % farm.mppt_steps == 0:
        _track(farm, array_v, array_v * array_a, step_s)

    # L di/dt = v_array − R i − (1 − duty) v_link, and the diode lets no current back.
    across_v = array_v - BOOST_OHM * farm.boost_a - (1.0 - farm.duty) * farm.link_v
    farm.boost_a = maximum(farm.boost_a + (step_s / BOOST_H) * across_v, 0.0)

    # C dv/dt = Σ (1 − duty) i_boost − p_bridge / v
    choke = inverter.choke
    bridge_w = inverter.alpha_v * x.current_a[choke] + inverter.beta_v * x.current_a[choke + 1]
    charging_a = farm.arrays * (1.0 - farm.duty) * farm.boost_a - bridge_w / farm.link_v
    farm.link_v += (step_s / LINK_F) * charging_a

    shown[0] = farm.link_v
    shown[1] = inverter.omega_rad_s * (1 / (2 * math.pi))
    shown[2] = array_v
    shown[3] = farm.arrays * array_v * array_a


@kernel
def _array(farm: Farm, suns: Lanes, step_s: float) -> tuple[Lanes, Lanes]:
    """i = i_light − i_dark (exp(u/a) − 1) − u/R_shunt, v = u − R_series i, C dv/dt = i − i_boost.

    The capacitor is stiff, so u takes a linearly implicit step.
    """
    diode_a = farm.dark_a * exp(farm.junction_v * (1 / farm.thermal_v))
    array_a = suns * (farm.light_a - farm.shunt_s * farm.junction_v) - diode_a + farm.dark_a
    slope_s = diode_a * (1 / farm.thermal_v) + suns * farm.shunt_s
    capacitor_s = (ARRAY_F / step_s) * (1.0 + farm.series_ohm * slope_s)
    change_v = (array_a - farm.boost_a) / (capacitor_s + slope_s)
    farm.junction_v += change_v
    array_a -= slope_s * change_v
    return farm.junction_v - farm.series_ohm * array_a, array_a


@kernel
def _track(farm: Farm, array_v: Lanes, array_w: Lanes, step_s: float) -> None:
    """Perturb and observe. A higher duty lowers the array's voltage."""
    uphill = (array_w - farm.observed_w) * (array_v - farm.observed_v)
    # With the boost stage idle nothing moves, so there is nothing to observe: pull down.
    direction = where((uphill > 0.0) & (farm.boost_a > 0.0), each(-1.0), 1.0)
    change = MPPT_DUTY_PER_S * farm.mppt_steps * step_s
    farm.duty = clip(farm.duty + change * direction, LOWEST_DUTY, HIGHEST_DUTY)
    farm.observed_v, farm.observed_w = array_v, array_w
