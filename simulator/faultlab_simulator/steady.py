"""The sinusoidal steady state that every record starts from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import splu

from faultlab_simulator.errors import FaultlabError
from faultlab_simulator.model import Model
from faultlab_simulator.network.circuit import FORWARD
from faultlab_simulator.ports import Ports

MAX_ITERATIONS = 200
TOLERANCE_PU = 1e-10

Phasors = NDArray[np.complex128]


class Tone(NamedTuple):
    """The circuit at one frequency: x(t) = Re(X exp(j · order · ω t))."""

    order: int
    direction: int
    """1 where the sources' EMF turns forward, −1 where it turns backward."""
    emf_v: Phasors
    """Of each branch."""
    voltage_v: Phasors
    current_a: Phasors
    pole_a: Phasors


def positive_sequence(phasors: Phasors, first: NDArray | int) -> Phasors:
    """Of the α phasors at `first` and the β phasors after them."""
    return (phasors[first] + 1j * phasors[first + 1]) / 2


class _Frequency:
    """The circuit at one frequency. An inverter holds its current, so its choke is left open."""

    def __init__(self, model: Model, order: int, share: complex) -> None:
        self.order, self.direction = order, 1 if order % 3 == 1 else -1
        self.s = 1j * order * model.omega_rad_s
        self.incidence = model.matrices.incidence
        self.leaving = self.incidence.T.tocsr()
        self.branch_s = model.matrices.branch_admittance_s(self.s)
        for converter in model.converters:
            self.branch_s[converter.choke : converter.choke + 2] = 0
        self.system = splu(model.matrices.nodal_admittance_s(self.s, self.branch_s))
        self.emf_v = np.zeros(len(self.branch_s), dtype=complex)
        axes = FORWARD[:2] if self.direction == 1 else FORWARD[:2].conj()
        for supply in model.supplies:
            angle = (supply.emf_v / abs(supply.emf_v)) ** order
            self.emf_v[supply.branch : supply.branch + 2] = share * abs(supply.emf_v) * angle * axes

    def response(self, ports: Ports) -> tuple[NDArray, NDArray]:
        """What the standing poles do to the nodes, and what they draw for open-circuit voltages."""
        closed = ports.standing
        incidence = ports.incidence[:, closed]
        response_ohm = self.system.solve(incidence.astype(complex))
        own_ohm = ports.shared_r_ohm + np.diag(ports.own_r_ohm) + self.s * ports.l_h
        loop_ohm = own_ohm[np.ix_(closed, closed)] + incidence.T @ response_ohm
        return response_ohm, np.linalg.solve(loop_ohm, incidence.T)

    def solve(self, response: tuple[NDArray, NDArray], forced_a: Phasors | float = 0.0) -> Tone:
        """`forced_a` is the current of the chokes, among all branches."""
        response_ohm, drawing_s = response
        driven_a = self.branch_s * self.emf_v + forced_a
        open_v = self.system.solve(-(self.leaving @ driven_a))
        pole_a = drawing_s @ open_v
        voltage_v = open_v - response_ohm @ pole_a
        current_a = self.branch_s * (self.incidence @ voltage_v) + driven_a
        return Tone(self.order, self.direction, self.emf_v, voltage_v, current_a, pole_a)


class SteadyState:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._frequencies = [_Frequency(model, 1, 1.0)] + [
            _Frequency(model, order, share * np.exp(1j * np.radians(angle_deg)))
            for order, share, angle_deg in model.point.harmonics
        ]

    def tones(self, ports: Ports) -> list[Tone]:
        """The fundamental and the harmonics, with the standing poles conducting."""
        fundamental, *harmonics = self._frequencies
        first = self._with_inverters(fundamental, fundamental.response(ports))
        return [first, *(each.solve(each.response(ports)) for each in harmonics)]

    def _with_inverters(self, circuit: _Frequency, response: tuple[NDArray, NDArray]) -> Tone:
        """Find the choke currents at which each controller is at rest."""
        converters, matrices = self._model.converters, self._model.matrices
        if not converters:
            return circuit.solve(response)
        choke, point, branch, bus = np.array(
            [(c.choke, c.point, c.branch, c.generator.point) for c in converters]
        ).T
        sign, rated_a, limit_pu = np.array(
            [(c.sign, c.generator.rating_va / c.base_v, c.limit_pu) for c in converters]
        ).T
        ratio, power_va = np.array([(c.ratio, c.power_va) for c in converters], dtype=complex).T
        is_farm = np.array([c.array is not None for c in converters])
        choke_ohm = 1 / matrices.branch_admittance_s(circuit.s)[choke]
        choke_a = np.zeros(len(converters), dtype=complex)
        forced_a = np.zeros(len(circuit.branch_s), dtype=complex)
        for _ in range(MAX_ITERATIONS):
            forced_a[choke], forced_a[choke + 1] = choke_a, FORWARD[1] * choke_a
            tone = circuit.solve(response, forced_a)
            measured_v = positive_sequence(tone.voltage_v, point)
            measured_a = sign * positive_sequence(tone.current_a, branch)
            bridge_v = positive_sequence(tone.voltage_v, bus) + choke_ohm * choke_a
            # A farm's power is set at its bridge, and some of it is lost on the way.
            loss_w = is_farm * (bridge_v * choke_a.conj() - measured_v * measured_a.conj()).real
            wanted_a = ((power_va - loss_w) / measured_v).conj()
            wanted_a /= np.maximum(abs(wanted_a) / (limit_pu * rated_a), 1.0)
            if (abs(wanted_a - measured_a) < TOLERANCE_PU * rated_a).all():
                emf_v = tone.emf_v.copy()
                emf_v[choke], emf_v[choke + 1] = bridge_v, FORWARD[1] * bridge_v
                return tone._replace(emf_v=emf_v)
            choke_a = choke_a + ratio.conj() * (wanted_a - measured_a)
        raise FaultlabError("The inverters find no steady state: the grid is too weak for them.")
