"""A detector learns whatever the solver leaves in the data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultlab.simulator import Case, Fault, Harmonic, Load, OperatingPoint, Recording, Simulator
from feeder_runs import PV, SUBSTATION, feeder, phasors_between, place, run
from oracles.comparisons import PAPER, TYPES
from oracles.values import PEAK_V


def cleared_fault(kind, km, ohm, angle_deg=195, **case):
    fault = Fault(place=place(km), start_s=0.02, stop_s=0.06, fault_type=kind, resistance_ohm=ohm)
    return Case((fault,), angle_deg, 0.02, **case)


@pytest.fixture(scope="module")
def paper():
    recording = Recording((PV,), 20_000, 2000, ("fault_current_a", "inverter_current_a"))
    return Simulator(feeder(), recording).run([cleared_fault(*fault) for fault in PAPER])


def test_no_case_rings(paper):
    # The sixth difference keeps what alternates from sample to sample, and little else.
    during = paper.signals[:, 700:1200, :6]
    alternating = abs(np.diff(during, 6, axis=1)).max(axis=(0, 1)) / 2**6
    assert alternating[:3].max() < 1e-4 * PEAK_V
    assert alternating[3:].max() < 1e-3


def test_no_case_spikes_on_clearing(paper):
    faulted_v = abs(paper.signals[:, 700:1200, :3]).max(axis=(1, 2))
    clearing_v = abs(paper.signals[:, 1200:, :3]).max(axis=(1, 2))
    assert (clearing_v < 1.6 * np.maximum(faulted_v, PEAK_V)).all()


def test_poles_open_at_their_current_zero(paper):
    current_a = paper.signals[:, :, 6:9]
    slope_a = abs(np.diff(current_a[:, 800:1200], axis=1)).max(axis=(1, 2))
    assert (abs(np.diff(current_a[:, 1200:], axis=1)).max(axis=(1, 2)) < 1.3 * slope_a).all()
    for samples, (cleared,) in zip(current_a, paper.clear_samples, strict=True):
        assert 1200 < cleared < 1200 + 334
        assert samples[cleared - 1].any()
        assert not samples[cleared:].any()


def test_the_fault_starts_just_after_its_onset_sample(paper):
    assert not paper.signals[:, :401, 6:9].any()
    assert paper.signals[:, 401, 6:9].any(axis=1).all()
    assert paper.signals[0, 400, 0] / 20_314 == pytest.approx(np.sin(np.radians(195)), abs=2e-4)


def test_the_inverter_limits_its_current(paper):
    current_pu = abs(paper.signals[:, :, 9:12]) / (400e3 / 260 * np.sqrt(2 / 3))
    assert current_pu.max() < 2.0
    assert 1.45 < current_pu[:, 900:1200].max() < 1.65


@pytest.mark.parametrize(
    "point",
    [
        OperatingPoint(),
        OperatingPoint(irradiance_w_m2=0),
        OperatingPoint(irradiance_w_m2=30, cell_temperature_c=60),
        OperatingPoint(load_unbalance=0.2, harmonics=(Harmonic(5, 0.03), Harmonic(13, 0.01, 40))),
    ],
)
@pytest.mark.parametrize("meter", [PV, SUBSTATION])
def test_a_record_starts_in_steady_state(point, meter):
    standing = Load(place=place(9.4), start_s=None, power_w=1e6, power_factor=0.9, phases="B")
    cases = [Case(), Case((standing,), 70, cutoff_hz=4000, ct_knee_a=(500,))]
    signals = run(cases, 0.3, meter=meter, point=point)
    drift = abs(signals[:, :1000] - signals[:, 5000:]).max(axis=(0, 1))
    assert drift[:3].max() < 2e-5 * PEAK_V
    assert drift[3:].max() < 0.013  # 0.1% of the farm's rating
    assert abs(signals[:, :1000, 3:].mean(axis=1)).max() < 0.005


def test_off_nominal_frequency():
    signals = run([Case()], 0.3, extras=["pll_frequency_hz"], point=OperatingPoint(-0.5))[0]
    first, last = (phasors_between(signals, t, t + 0.05, 59.5)[0] for t in (0, 0.25))
    assert last == pytest.approx(first, rel=1e-5)
    assert signals[:, 6] == pytest.approx(59.5, abs=1e-3)


faults = st.tuples(
    st.sampled_from([*TYPES, "ABC"]), st.floats(0, 22), st.floats(0, 100), st.floats(0, 360)
)


@given(faults, st.sampled_from(["constant", "cessation", "support"]))
def test_rotating_the_phases_rotates_the_output(fault, ride_through):
    kind, km, ohm, angle_deg = fault
    rotated = kind.translate(str.maketrans("ABC", "BCA"))
    first, second = run(
        [
            cleared_fault(kind, km, ohm, angle_deg, ride_through=ride_through),
            cleared_fault(rotated, km, ohm, angle_deg + 120, ride_through=ride_through),
        ],
        0.1,
    )
    difference = abs(second[:, [1, 2, 0, 4, 5, 3]] - first).max(axis=0)
    assert difference[:3].max() < 1e-4 * PEAK_V
    assert difference[3:].max() < 0.02


@given(st.lists(faults, min_size=2, max_size=11), st.data())
@settings(max_examples=10)
def test_a_case_does_not_depend_on_its_batch(batch, data):
    modes = st.sampled_from(["constant", "cessation", "support"])
    cases = [cleared_fault(*fault, ride_through=data.draw(modes)) for fault in batch]
    k = data.draw(st.integers(0, len(cases) - 1))
    together = run(cases, 0.08, meter=SUBSTATION)
    assert np.array_equal(together[k], run([cases[k]], 0.08, meter=SUBSTATION)[0])


def test_the_substation_meter_sees_a_fault_at_km_0():
    case = cleared_fault("AG", 0, 0.01)
    phasors = phasors_between(
        run([case], 0.06, meter=SUBSTATION, extras=["fault_current_a"])[0], 0.04, 0.06
    )
    assert abs(phasors[3]) == pytest.approx(abs(phasors[6]), rel=0.03)
