import numpy as np
import pytest
from pvlib import pvsystem

from faultlab.simulator import Case, Cloud, Fault, OperatingPoint
from feeder_runs import RATED_PEAK_A, phasors_between, place, run, sequences
from oracles.values import PEAK_V

MODULE = pvsystem.retrieve_sam("CECMod")["SunPower_SPR_315E_WHT_D"]
ARRAY = ["array_voltage_v", "array_power_w"]


def curve(irradiance_w_m2, temperature_c=25):
    names = ["alpha_sc", "a_ref", "I_L_ref", "I_o_ref", "R_sh_ref", "R_s", "Adjust"]
    return pvsystem.calcparams_cec(irradiance_w_m2, temperature_c, *MODULE[names])


def maximum_w(*conditions):
    return 4 * 64 * 5 * pvsystem.singlediode(*curve(*conditions))["p_mp"]


def sag(kind, km, ohm, ride_through="constant"):
    fault = Fault(place=place(km), start_s=0.02, stop_s=0.22, fault_type=kind, resistance_ohm=ohm)
    return Case((fault,), 195, 0.02, ride_through)


@pytest.mark.parametrize("conditions", [(1000, 25), (500, 25), (1100, 10), (200, 60)])
def test_the_arrays_give_pvlibs_maximum(conditions):
    point = OperatingPoint(irradiance_w_m2=conditions[0], cell_temperature_c=conditions[1])
    power_w = run([Case()], 0.1, extras=ARRAY, point=point)[0, :, 7]
    assert power_w == pytest.approx(maximum_w(*conditions), rel=1e-4)


def test_the_arrays_stay_on_pvlibs_curve_through_a_fault():
    voltage_v, power_w = run([sag("ABCG", 14, 0.01)], 0.3, extras=ARRAY)[0, :, 6:].T
    assert np.ptp(voltage_v) > 45
    expected_w = 4 * 64 * voltage_v * pvsystem.i_from_v(voltage_v / 5, *curve(1000))
    assert power_w == pytest.approx(expected_w, abs=40)


def test_the_tracker_finds_the_new_maximum():
    cloud = Cloud(start_s=0.01, ramp_w_m2_per_s=-20_000, change_w_m2=800)
    voltage_v, power_w = run([Case((cloud,))], 0.6, extras=ARRAY)[0, :, 6:].T
    best_v = 5 * pvsystem.singlediode(*curve(200))["v_mp"]
    assert voltage_v[0] - best_v > 10
    assert voltage_v[-1000:].mean() == pytest.approx(best_v, abs=0.5)
    assert power_w[-1000:].mean() == pytest.approx(maximum_w(200), rel=2e-4)


def test_a_cloud_ramps_the_power_at_the_meter():
    signals = run([Case((Cloud(start_s=0.1, ramp_w_m2_per_s=-300),))], 0.45)[0]
    power_w = (signals[:, :3] * signals[:, 3:]).sum(axis=1)
    slope_w_per_s = np.polyfit(np.arange(5000, 9000) / 20e3, power_w[5000:], 1)[0]
    assert slope_w_per_s == pytest.approx((maximum_w(900) - maximum_w(950)) * 6, rel=0.04)


@pytest.mark.parametrize("fault", [("BC", 14, 0.01), ("ABCG", 14, 0.01), ("ABC", 3, 2)])
def test_energy_balances_through_a_fault(fault):
    extras = [*ARRAY, "dc_link_v", "inverter_current_a"]
    signals = run([sag(*fault)], 0.3, rate_hz=40_000, extras=extras)[0]
    v, i, (array_v, array_w, link_v), choke_a = (
        signals[:, :3],
        signals[:, 3:6],
        signals[:, 6:9].T,
        signals[:, 9:],
    )
    i = i - i.mean(axis=1, keepdims=True)  # the zero sequence circulates outside the farm
    boost_a = array_w / array_v / 4 - 100e-6 * np.gradient(array_v) * 40e3
    low_ohm, high_ohm = 0.26**2 / 0.4, 25**2 / 0.4
    choke_squares, line_squares = (choke_a**2).sum(axis=1), (i**2).sum(axis=1)
    lost_w = (
        4 * 5e-3 * boost_a**2 + 0.0028 * low_ohm * choke_squares + 0.002 * high_ohm * line_squares
    )
    # The filter takes what the choke gives beyond the delta winding's current.
    filter_a = choke_a - (i - np.roll(i, 1, axis=1)) * 25 / 0.26 / np.sqrt(3)
    lost_w += 0.1 * low_ohm * (filter_a**2).sum(axis=1)
    stored_j = 0.5 * (50e-3 * link_v**2 + 4 * (5e-3 * boost_a**2 + 100e-6 * array_v**2))
    stored_j += (
        0.5 * (0.139 * low_ohm * choke_squares + 0.06 * high_ohm * line_squares) / (120 * np.pi)
    )
    stored_j += 0.5 * 40e3 / (120 * np.pi) * (v**2).sum(axis=1) / 25e3**2
    gained_j = np.cumsum(array_w - lost_w - (v * i).sum(axis=1)) / 40e3
    assert np.ptp(stored_j) > 3000
    imbalance_j = gained_j - (stored_j - stored_j[0])
    # The filter's 53 J is inferred from the 25 kV side, which is wrong while it rings.
    allowed_j = 1e-3 * array_w.sum() / 40e3
    assert abs(imbalance_j).max() < 53 + allowed_j
    assert abs(imbalance_j[-1]) < allowed_j


def in_a_sag(*fault):
    signals = run([sag(*fault)], 1.6)[0]
    phasors = phasors_between(signals, 0.17, 0.22)
    after = abs(sequences(phasors_between(signals, 1.55, 1.6)[3:])[1]) / RATED_PEAK_A
    assert after == pytest.approx(1, abs=0.01)
    return sequences(phasors[:3])[1:] / PEAK_V, sequences(phasors[3:])[1:] / RATED_PEAK_A


def test_the_constant_inverter_gives_limited_active_current():
    (v, _), (i, _) = in_a_sag("ABC", 14, 4, "constant")
    assert i * abs(v) / v == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize(
    ("fault", "ceases"), [(("ABC", 14, 4), True), (("AG", 0, 6), True), (("ABC", 14, 15), False)]
)
def test_cessation(fault, ceases):
    _, (i, _) = in_a_sag(*fault, "cessation")
    assert abs(i) < 0.02 if ceases else abs(i) > 1.1


def test_support_in_both_sequences():
    (v1, v2), (i1, i2) = in_a_sag("BC", 14, 8, "support")
    assert abs(v2) > 0.15
    assert -(i1 * abs(v1) / v1).imag == pytest.approx(2 * (1 - abs(v1)), abs=0.03)
    assert i2 == pytest.approx(2j * v2, abs=0.06)
    assert abs(i1) + abs(i2) == pytest.approx(1.2, abs=0.06)
