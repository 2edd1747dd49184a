"""The linear network, stepped by a two-stage, L-stable, diagonally implicit Runge-Kutta rule.

Each stage is a backward-Euler step of length γh from a starting state x̂:

    stage 1 starts at x(t) and gives X₁, which belongs to t + γh;
    stage 2 starts at x(t) + (1 − γ)/γ · (X₁ − x(t)) and gives x(t + h).

So both solve one matrix, Y(1/γh), and a switching needs no special step. The rule is of second
order and, unlike the trapezoidal one, damps what is too fast for the step instead of ringing.
"""

import math
from typing import NamedTuple

from faultlab_simulator.kernel.lanes import Lanes, Struct, Table, at, kernel, rows
from faultlab_simulator.kernel.maths import turn

GAMMA = 1 - 1 / math.sqrt(2)
REACH = (1 - GAMMA) / GAMMA


class Node(Struct):
    """A node that does not lie inside a line."""

    capacitor_s: float
    """C / γh"""
    pivot_ohm: float
    """1 / D, where Y = L D Lᵀ."""
    row: int


class Factor(Struct):
    """An entry of L between two such nodes."""

    value: float
    row: int
    column: int


class Branch(Struct):
    """i = conductance · (v[a] − weight_b · v[b] − weight_c · v[c]) + memory · î.

    Rows past the nodes are known voltages: ground, and the EMFs.
    """

    conductance_s: float
    memory: float
    weight_b: float
    weight_c: float
    a: int
    b: int
    c: int


class Tone(Struct):
    """One frequency of one source's EMF, as a vector that turns in the αβ plane."""

    alpha_v: Lanes
    beta_v: Lanes
    first_cos: float
    first_sin: float
    second_cos: float
    second_sin: float
    branch: int


class Equations(NamedTuple):
    nodes: Table
    factors: Table
    """In an order in which forward substitution can take them."""
    branches: Table
    ladders: Table
    rungs: Table


class Rows(NamedTuple):
    """The network's state. Each is a `rows` view, indexed by node or by branch."""

    voltage_v: Lanes
    start_v: Lanes
    """Where stage 2 started, which tells a capacitor's current."""
    solved_v: Lanes
    injected_a: Lanes
    """After forward substitution, L⁻¹ times that."""
    current_a: Lanes


@kernel
def drive(equations: Equations, x: Rows, branch: int, alpha_v: Lanes, beta_v: Lanes) -> None:
    """Put an EMF into a branch on the α axis and the next one, on β, for the coming stage."""
    for axis, emf_v in enumerate((alpha_v, beta_v)):
        driven = at(equations.branches, branch + axis)
        x.solved_v[driven.a] = emf_v
        x.injected_a[driven.b] += driven.conductance_s * emf_v


@kernel
def drive_sources(equations: Equations, x: Rows, tones: Table, first_stage: bool) -> None:
    """Each source's tones are consecutive."""
    k = 0
    while k < len(tones):
        branch = at(tones, k).branch
        alpha_v, beta_v = _advance(at(tones, k), first_stage)
        k += 1
        while k < len(tones) and at(tones, k).branch == branch:
            harmonic = _advance(at(tones, k), first_stage)
            alpha_v += harmonic[0]
            beta_v += harmonic[1]
            k += 1
        drive(equations, x, branch, alpha_v, beta_v)


@kernel
def _advance(tone: Tone, first_stage: bool) -> tuple[Lanes, Lanes]:
    cos = tone.first_cos if first_stage else tone.second_cos
    sin = tone.first_sin if first_stage else tone.second_sin
    tone.alpha_v, tone.beta_v = turn(tone.alpha_v, tone.beta_v, cos, sin)
    return tone.alpha_v, tone.beta_v


@kernel
def remember(equations: Equations, x: Rows) -> None:
    """Inject the currents by which capacitors and inductors hold on to the starting state."""
    for k in range(len(equations.nodes)):
        node = at(equations.nodes, k)
        x.injected_a[node.row] = node.capacitor_s * x.voltage_v[node.row]
    for k in range(len(equations.branches)):
        branch = at(equations.branches, k)
        history_a = branch.memory * x.current_a[k]
        x.injected_a[branch.a] -= history_a
        # Adding zeros to the ground's row would make every branch wait for the one before.
        if branch.weight_b:
            x.injected_a[branch.b] += branch.weight_b * history_a
        if branch.weight_c:
            x.injected_a[branch.c] += branch.weight_c * history_a


@kernel
def forward(equations: Equations, x: Rows) -> None:
    for k in range(len(equations.factors)):
        entry = at(equations.factors, k)
        x.injected_a[entry.row] -= entry.value * x.injected_a[entry.column]


@kernel
def backward(equations: Equations, x: Rows) -> None:
    for k in range(len(equations.nodes)):
        node = at(equations.nodes, k)
        x.solved_v[node.row] = node.pivot_ohm * x.injected_a[node.row]
    for k in range(len(equations.factors) - 1, -1, -1):
        entry = at(equations.factors, k)
        x.solved_v[entry.column] -= entry.value * x.solved_v[entry.row]


@kernel
def move_on(equations: Equations, x: Rows, first_stage: bool) -> None:
    """To where the next stage starts."""
    for k in range(len(equations.nodes)):
        row = at(equations.nodes, k).row
        voltage_v = x.voltage_v[row] = onward(x.voltage_v[row], x.solved_v[row], first_stage)
        if first_stage:
            x.start_v[row] = voltage_v
    for k in range(len(equations.branches)):
        branch = at(equations.branches, k)
        across_v = x.solved_v[branch.a] - branch.weight_b * x.solved_v[branch.b]
        across_v -= branch.weight_c * x.solved_v[branch.c]
        conductance_s, memory = onward_branch(branch.conductance_s, branch.memory, first_stage)
        x.current_a[k] = conductance_s * across_v + memory * x.current_a[k]


@kernel
def onward(start: Lanes, solved: Lanes, first_stage: bool) -> Lanes:
    return start + REACH * (solved - start) if first_stage else solved


@kernel
def onward_branch(conductance_s: float, memory: float, first_stage: bool) -> tuple[float, float]:
    """A branch's two weights with `onward` folded in."""
    return onward(0.0, conductance_s, first_stage), onward(1.0, memory, first_stage)


class Layout(NamedTuple):
    """The first row of each quantity in the one array that holds the network's state."""

    voltage: int
    start: int
    solved: int
    injected: int
    current: int
    farm: int
    """What the PV farm shows to the recorder."""
    poles: int
    """The currents of the events' poles, one row each, to the end of the array."""


@kernel
def split(state: Table, layout: Layout) -> Rows:
    return Rows(
        rows(state[layout.voltage :]),
        rows(state[layout.start :]),
        rows(state[layout.solved :]),
        rows(state[layout.injected :]),
        rows(state[layout.current :]),
    )
