"""Each event and each stage of the recorder, against a known answer."""

import numpy as np
import pytest
from scipy import signal

from faultlab.simulator import (
    Arc,
    Capacitor,
    Case,
    Fault,
    Harmonic,
    Inrush,
    Load,
    MotorStart,
    OperatingPoint,
)
from feeder_runs import SUBSTATION, phasors_between, place, run, sequences
from oracles.values import C1, L1, OMEGA, PEAK_V, R1, SOURCE_OHM

UNLOADED = OperatingPoint(load_scale=0, source_pu=1.0)


def unloaded(*events, duration_s=0.3, angle_deg=0, **case):
    cases = [Case(events, angle_deg, 0.05, **case)]
    return run(
        cases,
        duration_s,
        meter=SUBSTATION,
        extras=["fault_current_a"],
        inverters=False,
        point=UNLOADED,
    )[0]


def thevenin_ohm(km):
    return SOURCE_OHM + km * (R1 + 1j * OMEGA * L1)


@pytest.mark.parametrize(("km", "ringing_hz"), [(0, 888), (14, 487), (22, 411)])
def test_a_capacitor_rings_with_the_source(km, ringing_hz):
    signals = unloaded(Capacitor(place=place(km), start_s=0.05, power_var=1.2e6), angle_deg=90)
    spectrum = abs(np.fft.rfft(signals[1000:, 3], 80_000))
    # The closed form leaves out the line's own capacitance: all beyond the bank, a third before.
    ringing_hz /= np.sqrt(1 + C1 * (22 - km + km / 3) * OMEGA * 625 / 1.2)
    assert 200 + spectrum[800:].argmax() / 4 == pytest.approx(ringing_hz, rel=0.01)


def test_a_capacitors_poles_close_in_turn():
    bank = Capacitor(place=place(0), start_s=0.05, power_var=1.2e6, delays_s=(0.002, 0, 0.001))
    current_a = unloaded(bank, angle_deg=30)[:, 3:6]
    assert (abs(current_a) > 30).argmax(axis=0) == pytest.approx([1041, 1001, 1021], abs=2)


def test_a_motor_start_dips_by_the_voltage_divider():
    motor = MotorStart(
        place=place(22), start_s=0.05, rating_va=1e6, current_ratio=6, power_factor=0.2
    )
    phasors = phasors_between(unloaded(motor), 0.25, 0.3)
    loop_ohm = thevenin_ohm(22) + 625 / 6 * np.exp(1j * np.arccos(0.2))
    assert 1 - abs(phasors[0]) / PEAK_V == pytest.approx(
        1 - abs(1 - SOURCE_OHM / loop_ohm), abs=3e-4
    )
    assert abs(phasors[3]) == pytest.approx(PEAK_V / abs(loop_ohm), rel=0.01)


@pytest.mark.parametrize(
    ("phases", "grounded"), [("ABC", True), ("B", True), ("ABC", False), ("C", False)]
)
def test_a_load_takes_its_power(phases, grounded):
    load = Load(
        place=place(0),
        start_s=0.05,
        power_w=2e5,
        power_factor=0.9,
        phases=phases,
        grounded=grounded,
    )
    signals = unloaded(load)
    before, after = phasors_between(signals, 0, 0.05), phasors_between(signals, 0.25, 0.3)
    power_va = after[:3] @ (after - before)[3:6].conj() / 2
    assert power_va == pytest.approx(2e5 / 0.9 * np.exp(1j * np.arccos(0.9)), rel=0.01)


def test_a_load_that_goes_off_mirrors_one_that_goes_on():
    same = {"place": place(6.3), "power_w": 1.5e6, "power_factor": 0.9, "phases": "A"}
    on, off = (
        unloaded(Load(start_s=0.05, **same)),
        unloaded(Load(start_s=None, stop_s=0.05, **same)),
    )
    for early, late in ((on, off), (off, on)):
        first, last = phasors_between(early, 0, 0.05), phasors_between(late, 0.25, 0.3)
        assert abs(last[:6]) == pytest.approx(abs(first[:6]), rel=1e-3, abs=0.02)


def test_inrush_follows_the_core_and_is_rich_in_second_harmonic():
    bank = Inrush(
        place=place(0), start_s=0.05, rating_va=0.5e6, residual_flux_pu=(0.5, -0.25, -0.25)
    )
    signals = unloaded(bank) - unloaded()
    # Closed at a voltage zero, the flux swings to 2.5 pu: 1.3 past the knee, at 0.32 pu a unit.
    # The resistance of the winding and of the earthing takes a few percent off that.
    rated_a = 0.5e6 / 25e3 * np.sqrt(2 / 3)
    assert 0.94 < signals[:1333, 3].max() / (1.3 / 0.3208 * rated_a) < 1
    assert signals[1000:, 3].min() > -0.15 * signals[:, 3].max()
    # The spectrum of the cap of a sine wave above the knee.
    cap = np.fft.rfft(np.maximum(0.3 - np.cos(np.linspace(0, 2 * np.pi, 1000, endpoint=False)), 0))
    first, second = (abs(phasors_between(signals, 0.05, 0.05 + 1 / 60, hz)[3]) for hz in (60, 120))
    assert second / first == pytest.approx(abs(cap[2] / cap[1]), rel=0.1)


def arc(**changes):
    values = {"positive_v": 6000, "negative_v": 7500, "resistance_ohm": 500, "scatter": 0} | changes
    return unloaded(Arc(place=place(0), start_s=0.05, stop_s=0.25, phase="B", **values))


def test_an_arc_follows_the_two_diode_curve():
    signals = arc()
    v, i = signals[1001:5000, 1], signals[1001:5000, 7]
    assert i == pytest.approx((v - np.clip(v, -7500, 6000)) / 500, abs=1e-3)
    assert i[1000:].max() + i[1000:].min() == pytest.approx(1500 / 500, rel=0.05)
    assert not signals[5170:, 7].any()


def test_an_arc_is_redrawn_each_half_cycle():
    signals = arc(scatter=0.1, seed=3)[1001:5000]
    fits = []
    for half in np.split(signals, np.flatnonzero(np.diff(np.sign(signals[:, 1]))) + 1)[1:-1]:
        burning = half[abs(half[:, 7]) > 0.1]
        fit, residual, *_ = np.polyfit(burning[:, 7], burning[:, 1], 1, full=True)
        assert residual < 1
        fits.append(fit / [500, 6000 if fit[1] > 0 else -7500])
    assert len(fits) > 20
    assert abs(np.array(fits) - 1).max() < 0.1001
    assert np.std(fits, axis=0) == pytest.approx(0.1 / np.sqrt(3), rel=0.3)
    assert not np.array_equal(signals, arc(scatter=0.1, seed=4)[1001:5000])


def test_two_events_in_one_section_add_up():
    half = {"place": place(3.4), "start_s": 0.05, "power_factor": 0.9}
    both = unloaded(Load(power_w=5e6, **half), Load(power_w=5e6, **half))
    assert both == pytest.approx(unloaded(Load(power_w=10e6, **half)), abs=0.01)


def test_harmonics_have_their_size_and_sequence():
    point = OperatingPoint(load_scale=0, harmonics=(Harmonic(5, 0.03), Harmonic(7, 0.02)))
    signals = run([Case()], 0.05, meter=SUBSTATION, inverters=False, point=point)[0, :, :3]
    first, fifth, seventh = (
        abs(sequences(phasors_between(signals, 0, 0.05, 60 * h))) for h in (1, 5, 7)
    )
    assert fifth / first[1] == pytest.approx([0, 0, 0.03], abs=1e-3)
    assert seventh / first[1] == pytest.approx([0, 0.02, 0], abs=1e-3)


def test_the_filter_is_a_butterworth():
    cases = [
        Case(
            (Fault(place=place(9), start_s=0.02, fault_type="AG", resistance_ohm=1),),
            90,
            0.02,
            cutoff_hz=hz,
        )
        for hz in (None, 2000)
    ]
    raw, filtered = run(cases, 0.04, rate_hz=40_000)
    expected = signal.sosfilt(signal.butter(4, 2000, fs=40e3, output="sos"), raw, axis=0)
    assert filtered[400:] == pytest.approx(expected[400:], abs=0.02)


def test_a_current_transformer_saturates_when_its_flux_reaches_the_knee():
    fault = Fault(place=place(2), start_s=0.05, fault_type="ABCG", resistance_ohm=0.01)
    true, stiff, weak = (unloaded(fault, ct_knee_a=(knee,))[:, 3] for knee in (None, 1e6, 12_000))
    assert abs(stiff - true).max() < 0.01 * true.max()
    at_knee = (np.cumsum(true) / 20e3 > np.sqrt(2) * 12_000 / OMEGA).argmax()
    assert (abs(weak - true) > 0.05 * true.max()).argmax() == pytest.approx(at_knee, abs=4)
    assert abs(weak[at_knee + 30]) < 0.1 * abs(true[at_knee + 30])
