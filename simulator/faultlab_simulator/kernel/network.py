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
    capacitor_s: float
    """C / γh"""
    pivot_ohm: float
    """1 / D, where Y = L D Lᵀ."""


class Factor(Struct):
    """An entry of L."""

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
    plain_branches: int
    """The first branches only join `a` to `b`, as a line's sections do."""


class Rows(NamedTuple):
    """The network's state. Each is a `rows` view, indexed by node or by branch."""

    voltage_v: Lanes
    start_v: Lanes
    """Where stage 2 started, which tells a capacitor's current."""
    solved_v: Lanes
    injected_a: Lanes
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
def solve(equations: Equations, x: Rows) -> None:
    """L D Lᵀ · solved = injected."""
    for k in range(len(equations.factors)):
        entry = at(equations.factors, k)
        x.injected_a[entry.row] -= entry.value * x.injected_a[entry.column]
    for n in range(len(equations.nodes)):
        x.solved_v[n] = at(equations.nodes, n).pivot_ohm * x.injected_a[n]
    for k in range(len(equations.factors) - 1, -1, -1):
        entry = at(equations.factors, k)
        x.solved_v[entry.column] -= entry.value * x.solved_v[entry.row]


@kernel
def finish_stage(equations: Equations, x: Rows, first_stage: bool) -> None:
    """Move to where the next stage starts, and inject what that state remembers."""
    for n in range(len(equations.nodes)):
        v = x.solved_v[n]
        if first_stage:
            v = x.voltage_v[n] + REACH * (v - x.voltage_v[n])
            x.start_v[n] = v
        else:
            x.voltage_v[n] = v
        x.injected_a[n] = at(equations.nodes, n).capacitor_s * v
    for k in range(equations.plain_branches):
        branch = at(equations.branches, k)
        a, b = branch.a, branch.b
        history_a = _carry(branch, x, k, x.solved_v[a] - x.solved_v[b], first_stage)
        x.injected_a[a] -= history_a
        x.injected_a[b] += history_a
    for k in range(equations.plain_branches, len(equations.branches)):
        branch = at(equations.branches, k)
        a, b, c = branch.a, branch.b, branch.c
        across_v = x.solved_v[a] - branch.weight_b * x.solved_v[b] - branch.weight_c * x.solved_v[c]
        history_a = _carry(branch, x, k, across_v, first_stage)
        x.injected_a[a] -= history_a
        x.injected_a[b] += branch.weight_b * history_a
        x.injected_a[c] += branch.weight_c * history_a


@kernel
def _carry(branch: Branch, x: Rows, k: int, across_v: Lanes, first_stage: bool) -> Lanes:
    start_a = x.current_a[k]
    current_a = branch.conductance_s * across_v + branch.memory * start_a
    if first_stage:
        current_a = start_a + REACH * (current_a - start_a)
    x.current_a[k] = current_a
    return branch.memory * current_a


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
