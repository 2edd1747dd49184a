"""A suite's table for each kind of event, and the simulator's event for one row of labels."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from faultlab_datasets.labels import FAULT_TYPES
from faultlab_datasets.suites.quantities import Varies
from faultlab_simulator import events
from faultlab_simulator.network.grid import Place
from faultlab_simulator.network.settings import Settings

Row = Mapping[str, Any]
Size = Annotated[Any, Varies(1e-6, 1e4)]
PowerFactor = Varies(0, 1, above=True)


class Table(Settings):
    """Its lists are swept in every combination, and each combination is made `repeats` times."""

    repeats: Annotated[int, Field(ge=0, strict=True)] = 1


class EventTable(Table):
    event: ClassVar[str]
    inception_deg: Annotated[Any, Varies(-360, 360)] = Field(
        default_factory=lambda: {"uniform": [0, 360]}
    )

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        """`grounded` says whether this network's loads have an earthed star point."""
        raise NotImplementedError


class PlacedTable(EventTable):
    """Either `locations_km`, on any of `lines`, or `positions` on each of them."""

    lines: Annotated[Any, Varies(0, whole=True, column="line")] = None
    locations_km: Annotated[Any, Varies(0, column="location_km")] = None
    positions: Annotated[Any, Varies(0, 1, column="position")] = None

    @model_validator(mode="after")
    def _placed_once(self) -> Self:
        if (self.locations_km is None) == (self.positions is None):
            raise ValueError("it needs either locations_km or positions")
        return self


def _place(row: Row) -> Place:
    return Place(row["line"], row["position"])


def _three(values: Any, scale: float = 1.0) -> events.Three:
    a, b, c = (scale * value for value in values)
    return a, b, c


class Faults(PlacedTable):
    event = "fault"
    types: Annotated[Any, Varies(options=FAULT_TYPES, column="fault_type")]
    resistances_ohm: Annotated[Any, Varies(0, 1e6, column="resistance_ohm")]
    duration_s: Annotated[Any, Varies(0, above=True)] = 0.1

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        fault = events.Fault(
            place=_place(row),
            start_s=start_s,
            stop_s=start_s + row["duration_s"],
            fault_type=row["fault_type"],
            resistance_ohm=row["resistance_ohm"],
        )
        return [fault]


class HighImpedanceFaults(Faults):
    event = "high_impedance_fault"
    types: Annotated[Any, Varies(options=("AG", "BG", "CG"), column="fault_type")]
    arc_positive_v: Annotated[Any, Varies(0, 1e6, above=True)]
    arc_asymmetry_v: Annotated[Any, Varies(0, 1e6)] = 0
    arc_scatter: Annotated[Any, Varies(0, 0.9)] = 0.1

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        arc = events.Arc(
            place=_place(row),
            start_s=start_s,
            stop_s=start_s + row["duration_s"],
            phase=row["fault_type"][0],
            positive_v=row["arc_positive_v"],
            negative_v=row["arc_positive_v"] + row["arc_asymmetry_v"],
            resistance_ohm=row["resistance_ohm"],
            scatter=row["arc_scatter"],
            seed=row["case_seed"],
        )
        return [arc]


class CapacitorSwitching(PlacedTable):
    event = "capacitor_switching"
    power_mvar: Size
    pole_delay_ms: Annotated[Any, Varies(0, 1e3, per="phase")] = 0

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        first_ms = min(row["pole_delay_ms"])  # the onset is when the first pole closes
        bank = events.Capacitor(
            place=_place(row),
            start_s=start_s,
            power_var=1e6 * row["power_mvar"],
            delays_s=_three((delay_ms - first_ms for delay_ms in row["pole_delay_ms"]), 1e-3),
            grounded=grounded,
        )
        return [bank]


class LoadSteps(PlacedTable):
    event = "load_step"
    power_mw: Size
    power_factor: Annotated[Any, PowerFactor] = 1.0
    phases: Annotated[Any, Varies(options=("ABC", "A", "B", "C"))] = "ABC"
    switch: Annotated[Any, Varies(options=("on", "off"))] = "on"

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        goes_on = row["switch"] == "on"
        load = events.Load(
            place=_place(row),
            start_s=start_s if goes_on else None,
            stop_s=math.inf if goes_on else start_s,
            power_w=1e6 * row["power_mw"],
            power_factor=row["power_factor"],
            phases=row["phases"],
            grounded=grounded,
        )
        return [load]


class MotorStarts(PlacedTable):
    event = "motor_start"
    rating_mva: Size
    current_ratio: Annotated[Any, Varies(1, 20)] = 6
    power_factor: Annotated[Any, PowerFactor] = 0.2

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        motor = events.MotorStart(
            place=_place(row),
            start_s=start_s,
            rating_va=1e6 * row["rating_mva"],
            current_ratio=row["current_ratio"],
            power_factor=row["power_factor"],
        )
        return [motor]


class TransformerInrush(PlacedTable):
    event = "transformer_inrush"
    rating_mva: Size
    residual_flux_pu: Annotated[Any, Varies(-1, 1, per="phase")] = 0

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        bank = events.Inrush(
            place=_place(row),
            start_s=start_s,
            rating_va=1e6 * row["rating_mva"],
            residual_flux_pu=_three(row["residual_flux_pu"]),
            grounded=grounded,
        )
        return [bank]


class Clouds(EventTable):
    event = "cloud"
    ramp_w_m2_per_s: Annotated[Any, Varies(-1e6, 1e6)]
    change_w_m2: Annotated[Any, Varies(0, 1500)] = 500

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        cloud = events.Cloud(
            start_s=start_s, ramp_w_m2_per_s=row["ramp_w_m2_per_s"], change_w_m2=row["change_w_m2"]
        )
        return [cloud]


class Nothing(EventTable):
    event = "none"

    def build(self, row: Row, start_s: float, grounded: bool) -> list[events.Event]:
        return []
