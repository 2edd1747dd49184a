"""Which channels become va to ic."""

import numpy as np
import pytest

from faultlab import FaultlabError, read
from recorder_files import STEP, assert_true_waves, channel, comtrade_file, six_channels, waves

TIME_S = np.arange(200) / 1000
STORED = np.rint(waves(TIME_S) / STEP)
SHUFFLED = [4, 2, 0, 5, 1, 3]


def shuffled_file(folder, channels):
    channels = [channels[k] for k in SHUFFLED]
    return comtrade_file(folder, TIME_S, stored=STORED[:, SHUFFLED], channels=channels)


@pytest.mark.parametrize(
    "names",
    [
        "VA VB VC IA IB IC",
        "UL1 UL2 UL3 IL1 IL2 IL3",
        "V1 V2 V3 I1 I2 I3",
        "VR VS VT IR IS IT",
        "VR VY VB IR IY IB",
        "V_Red V_White V_Blue Red_amps White_amps Blue_amps",
        "F5-VA F6-VB F7-VC F1-IA F2-IB F3-IC",
        "Vac_a Vac_b Vac_c Iac_a Iac_b Iac_c",
        "VAY VBY VCY IAW IBW ICW",
        "Van Vbn Vcn Ia1 Ib1 Ic1",
        "UL1-E UL2-E UL3-E Bay12_IL1 Bay12_IL2 Bay12_IL3",
        "A相电压 B相电压 C相电压 A相电流 B相电流 C相电流",
    ],
)
def test_phases_from_names(tmp_path, names):
    assert_true_waves(read(shuffled_file(tmp_path, six_channels(names.split())))[0])


@pytest.mark.parametrize(
    "phases", ["A B C", "L1 L2 L3", "r s t", "R W B", "Red White Blue", "AN BN CN", "1 2 3"]
)
def test_the_phase_field_wins_over_the_name(tmp_path, phases):
    names = ["Vc", "Va", "Vb", "Ib", "Ic", "Ia"]
    assert_true_waves(read(shuffled_file(tmp_path, six_channels(names, phases.split() * 2)))[0])


def test_a_phase_field_of_nonsense_is_ignored(tmp_path):
    assert_true_waves(read(shuffled_file(tmp_path, six_channels(phases="111789")))[0])


@pytest.fixture
def bays(tmp_path):
    """A spare input, a bus, and three bays. The last is unloaded until phase A faults."""
    noise = np.random.default_rng(0).integers(-3, 4, (200, 3))
    faulted = noise.copy()
    faulted[100:, 0] = STORED[100:, 3]
    sets = [
        ("Spare U", "V", noise),
        ("Bus U", "V", STORED[:, :3]),
        ("North I", "A", STORED[:, 3:] // 2),
        ("South I diff ", "A", faulted),
        ("South I", "A", faulted),
    ]
    channels = [
        channel(name + phase, unit, 2 if "diff" in name else 1, phase)
        for name, unit, _ in sets
        for phase in "ABC"
    ]
    stored = np.hstack([values for *_, values in sets])
    return comtrade_file(tmp_path, TIME_S, stored=stored, channels=channels)


def numbers(recording):
    return [channel.number for channel in recording.selection.present]


def test_the_faulted_bay_is_taken_and_named(bays, caplog):
    assert numbers(read(bays)) == [4, 5, 6, 13, 14, 15]
    assert "took South IA (#13), South IB (#14), South IC (#15) of 3 sets" in caplog.text


@pytest.mark.parametrize(
    "wanted",
    [
        "north",
        "#8",
        "North IA, north ib, NORTH IC",
        "4,5,6,7,8,9",
        ["Bus UA", "Bus UB", "Bus UC", 7, 8, 9],
    ],
)
def test_an_option_picks_another_set(bays, wanted):
    recording = read(bays, wanted)
    assert numbers(recording) == [4, 5, 6, 7, 8, 9]
    np.testing.assert_array_equal(recording.i, STORED[:, 3:] // 2)


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("7,8,9,4,5,6", "'North IA', in A, among the voltages"),
        ("4,5,6,7,8,East", "no channel 'East'"),
        ("4,5,6,7", "4 entries"),
        ("4,4,6", "none twice"),
        ("South", "fits both"),
        ("East", "no three-phase set"),
    ],
)
def test_a_wrong_choice_is_explained(bays, wanted, message):
    with pytest.raises(FaultlabError, match=message):
        read(bays, wanted)


@pytest.mark.parametrize(
    "pairs", [{"Vab": (0, 1), "Vbc": (1, 2), "Vca": (2, 0)}, {"U21": (1, 0), "U23": (1, 2)}]
)
def test_voltages_between_lines_become_phase_voltages(tmp_path, pairs):
    lines = np.column_stack([STORED[:, x] - STORED[:, y] for x, y in pairs.values()])
    channels = [
        channel(name, "V", STEP[0], "ABC"[k]) for k, name in enumerate(pairs)
    ] + six_channels()[3:]
    stored = np.hstack([lines, STORED[:, 3:]])
    path = comtrade_file(tmp_path, TIME_S, stored=stored, channels=channels, file_type="ASCII")
    assert_true_waves(read(path)[0], steps=1.01)
    assert "no zero sequence" in read(path).notes[0]


@pytest.mark.parametrize("kept", [[3, 4, 5], [0, 1, 2], [0, 1, 2, 3, 5]])
def test_absent_channels_are_nan(tmp_path, kept):
    channels = [six_channels()[k] for k in kept]
    (record,) = read(comtrade_file(tmp_path, TIME_S, stored=STORED[:, kept], channels=channels))
    np.testing.assert_allclose(record.signals[:, kept], (STORED * STEP)[:, kept])
    assert np.isnan(np.delete(record.signals, kept, axis=1)).all()
