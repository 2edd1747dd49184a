"""Sustained faults by OpenDSS."""

from itertools import pairwise

import numpy as np
import opendssdirect as dss

from oracles import values as f


def _run(*commands):
    for command in commands:
        dss.Text.Command(command)


def _start(frequency_hz, source):
    _run("clear", f"set defaultbasefrequency={frequency_hz}", f"new circuit.c {source}")


def _add_fault_legs(bus):
    for k in (1, 2, 3):
        _run(f"new fault.leg{k} bus1={bus}.{k} bus2=star.1")
    _run("new fault.earth bus1=star.1")


def _pair(z):
    return f"[{z.real}, {z.imag}]"


def three_bus(cuts_km=range(23)):
    """The feeder without its inverter, with a bus named km<k> at the k-th cut."""
    bus = {km: f"km{k}" for k, km in enumerate(cuts_km)}
    # Behind its delta, the source's zero sequence is the grounding transformer alone.
    _start(
        60, f"bus1=km0 basekv=25 pu={f.EMF_PU} z1={_pair(f.SOURCE_OHM)} z0={_pair(f.GROUNDING_OHM)}"
    )
    for near, far in pairwise(cuts_km):
        _run(
            f"new line.{bus[far]} bus1={bus[near]} bus2={bus[far]} length={far - near} r1={f.R1} "
            f"r0={f.R0} x1={f.L1 * f.OMEGA} x0={f.L0 * f.OMEGA} c1={f.C1 * 1e9} c0={f.C0 * 1e9}"
        )
    for km, s in f.LOADS_VA.items():
        _run(
            f"new load.{bus[km]} bus1={bus[km]} kv=25 kw={s.real / 1e3} kvar={s.imag / 1e3} model=2"
        )
    _run(
        f"new transformer.pv buses=[{bus[14]} pv] conns=[wye delta] kvs=[25 0.26] "
        "kvas=[400 400] xhl=6 %loadloss=0.2"
    )
    _add_fault_legs("km0")
    return bus


def from_pandapower(net, faulted_line, source_ohm):
    """A solved radial network with Dyn transformers, Z0 = 3 Z1 in lines, and delta loads."""
    grid, solved = net.ext_grid.iloc[0], net.res_ext_grid.iloc[0]
    kv = net.bus.vn_kv[grid.bus]
    emf_pu = grid.vm_pu + source_ohm * complex(solved.p_mw, -solved.q_mvar) / (grid.vm_pu * kv**2)
    _start(net.f_hz, f"bus1=b{grid.bus} basekv={kv} pu={abs(emf_pu)} z1={_pair(source_ohm)}")
    for k, t in net.trafo.iterrows():
        _run(
            f"new transformer.t{k} buses=[b{t.hv_bus} b{t.lv_bus}] conns=[delta wye] "
            f"kvs=[{t.vn_hv_kv} {t.vn_lv_kv}] kvas=[{t.sn_mva * 1e3} {t.sn_mva * 1e3}] "
            f"xhl={np.sqrt(t.vk_percent**2 - t.vkr_percent**2)} %loadloss={t.vkr_percent}"
        )
    opened = {(s.element, s.bus) for s in net.switch.itertuples() if s.et == "l" and not s.closed}
    for k, line in net.line.iterrows():
        ends = [
            f"end{k}_{b}" if (k, b) in opened else f"b{b}" for b in (line.from_bus, line.to_bus)
        ]
        r, x, c = line.r_ohm_per_km, line.x_ohm_per_km, line.c_nf_per_km
        for half, end in enumerate(ends):
            _run(
                f"new line.l{k}_{half} bus1={end} bus2=middle{k} length={line.length_km / 2} "
                f"r1={r} x1={x} r0={3 * r} x0={3 * x} c1={c} c0={c}"
            )
    for k, load in net.load.iterrows():
        kv = net.bus.vn_kv[load.bus] * net.res_bus.vm_pu[load.bus]
        _run(
            f"new load.d{k} bus1=b{load.bus} conn=delta kv={kv} model=2 "
            f"kw={load.p_mw * 1e3} kvar={load.q_mvar * 1e3}"
        )
    _add_fault_legs(f"middle{faulted_line}")


def _phasors(flat):
    return np.sqrt(2) * np.array(flat).view(complex)


def solve(fault_type, bus, ohm, watched):
    """Peak phasors of the voltages at `watched` and of the fault current."""
    for k, phase in enumerate("ABC", 1):
        _run(
            f"edit fault.leg{k} bus1={bus}.{k} bus2=star.1 r={ohm if phase in fault_type else 1e12}"
        )
    _run(
        f"edit fault.earth r={f.GROUND_OHM if fault_type.endswith('G') else 1e12}",
        "solve mode=direct",
    )
    dss.Circuit.SetActiveBus(watched)
    voltages = _phasors(dss.Bus.Voltages())[np.argsort(dss.Bus.Nodes())]
    currents = []
    for k in (1, 2, 3):
        dss.Circuit.SetActiveElement(f"fault.leg{k}")
        currents.append(_phasors(dss.CktElement.Currents())[0])
    return voltages, np.array(currents)
