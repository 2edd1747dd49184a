"""A small circuit by ngspice. In tests/, `python -m oracles.spice` writes spice.csv again.

A 25 kV, 60 Hz source feeds a 2 MW load through three π sections of a cable whose phases are not
coupled. At 5 ms, phases A and B are shorted to earth through 2 Ω each, 1.5 km out.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from oracles.filtering import through_4_khz

STORED = Path(__file__).with_suffix(".csv")
SOURCE_OHM, SECTION_OHM, SECTION_F, LOAD_OHM = 0.25 + 2.5j, 0.2 + 0.4j, 250e-9, 312.5
RATE_HZ, SAMPLES, ONSET_S = 20_000, 500, 0.005
LEAD_S = 0.05
"""Whole cycles before the first sample, in which ngspice's own start dies away."""


def netlist(output):
    omega, lines = 2 * np.pi * 60, ["faulted cable"]

    def series(name, a, b, z):
        lines.extend([f"R{name} {a} {name}x {z.real}", f"L{name} {name}x {b} {z.imag / omega}"])

    for k, p in enumerate("abc"):
        lines.append(f"V{p} {p}e 0 SIN(0 {25e3 * np.sqrt(2 / 3)} 60 0 0 {60 - 120 * k})")
        series(f"{p}s", f"{p}e", f"{p}0", SOURCE_OHM)
        series(f"{p}u", f"{p}0", f"{p}1", SECTION_OHM)
        series(f"{p}v", f"{p}1", f"{p}f", SECTION_OHM / 2)
        series(f"{p}w", f"{p}f", f"{p}2", SECTION_OHM / 2)
        series(f"{p}y", f"{p}2", f"{p}3", SECTION_OHM)
        lines += [f"C{p}{n} {p}{n} 0 {SECTION_F / (2 if n in (0, 3) else 1)}" for n in range(4)]
        lines.append(f"R{p}load {p}3 0 {LOAD_OHM}")
    closing_s = LEAD_S + ONSET_S
    return "\n".join(
        [
            *lines,
            *(f"S{p} {p}f star gate 0 pole" for p in "ab"),
            "Rearth star 0 0.01",
            f"Vgate gate 0 PWL(0 0 {closing_s} 0 {closing_s + 1e-9} 1)",
            ".model pole SW(VT=0.5 RON=2 ROFF=1e9)",
            ".options reltol=1e-6 method=gear",
            f".tran 0.2u {LEAD_S + SAMPLES / RATE_HZ} {LEAD_S - 1e-4} 0.2u uic",
            ".control\nrun\nset wr_singlescale",
            f"wrdata {output} v(a0) v(b0) v(c0) i(Las) i(Lbs) i(Lcs)",
            "quit\n.endc\n.end\n",
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "circuit.cir").write_text(netlist("out.txt"))
        subprocess.run(["ngspice", "-b", "circuit.cir"], cwd=folder, check=True)
        time_s, *channels = np.loadtxt(Path(folder, "out.txt")).T
    wanted_s = LEAD_S + np.arange(SAMPLES * 250) / (250 * RATE_HZ)
    table = np.column_stack([np.interp(wanted_s, time_s, channel) for channel in channels])
    np.savetxt(STORED, through_4_khz(table, 250 * RATE_HZ), "%.2f", ",", header="va,vb,vc,ia,ib,ic")
