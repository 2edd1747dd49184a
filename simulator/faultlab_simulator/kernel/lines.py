"""The inside of a line: on each axis, a ladder of equal sections between two nodes.

Its inner nodes are the first that Y = L D Lᵀ eliminates, from left to right, so each has just two
entries in L: toward the next node, and toward the left end. One sweep along the ladder does all
of a stage's forward work and one sweep back does the rest, with the neighbours in registers.
"""

from faultlab_simulator.kernel.lanes import Struct, at, each, kernel
from faultlab_simulator.kernel.network import Equations, Rows, onward, onward_branch

STRIDE = 3
"""From one inner node to the next on its axis."""


class Ladder(Struct):
    conductance_s: float
    memory: float
    capacitor_s: float
    left: int
    right: int
    first_node: int
    first_branch: int
    first_rung: int
    rungs: int


class Rung(Struct):
    """An inner node."""

    pivot_ohm: float
    to_next: float
    to_left: float


@kernel
def condense(equations: Equations, x: Rows) -> None:
    """Inject what each ladder remembers, and pass it on to the two ends."""
    for n in range(len(equations.ladders)):
        ladder = at(equations.ladders, n)
        memory, capacitor_s = ladder.memory, ladder.capacitor_s
        node, branch, first = ladder.first_node, ladder.first_branch, ladder.first_rung
        arriving_a = x.current_a[branch]
        left_a, injected_a, passed_on = -memory * arriving_a, each(0.0), 0.0
        for k in range(ladder.rungs):
            rung, leaving_a = at(equations.rungs, first + k), x.current_a[branch + k + 1]
            own_a = capacitor_s * x.voltage_v[node + STRIDE * k] + memory * (arriving_a - leaving_a)
            injected_a = x.injected_a[node + STRIDE * k] = own_a - passed_on * injected_a
            left_a -= rung.to_left * injected_a
            arriving_a, passed_on = leaving_a, rung.to_next
        x.injected_a[ladder.left] += left_a
        x.injected_a[ladder.right] += memory * arriving_a - passed_on * injected_a


@kernel
def expand(equations: Equations, x: Rows, first_stage: bool) -> None:
    """From the voltages at its ends, solve each ladder and move it on."""
    for n in range(len(equations.ladders)):
        ladder = at(equations.ladders, n)
        conductance_s, memory = onward_branch(ladder.conductance_s, ladder.memory, first_stage)
        node, branch, first = ladder.first_node, ladder.first_branch, ladder.first_rung
        left_v, next_v = x.solved_v[ladder.left], x.solved_v[ladder.right]
        for k in range(ladder.rungs - 1, -1, -1):
            rung, row = at(equations.rungs, first + k), node + STRIDE * k
            solved_v = rung.pivot_ohm * x.injected_a[row] - rung.to_left * left_v
            solved_v -= rung.to_next * next_v
            x.voltage_v[row] = onward(x.voltage_v[row], solved_v, first_stage)
            slot = branch + k + 1
            x.current_a[slot] = conductance_s * (solved_v - next_v) + memory * x.current_a[slot]
            next_v = solved_v
        x.current_a[branch] = conductance_s * (left_v - next_v) + memory * x.current_a[branch]
