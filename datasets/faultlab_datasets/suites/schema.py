"""The keys of a suite. docs/suites.md explains each."""

from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field, PrivateAttr, StrictBool

from faultlab_datasets.suites import events
from faultlab_datasets.suites.events import EventTable, Row, Table
from faultlab_datasets.suites.quantities import Varies
from faultlab_simulator.case import EXTRAS
from faultlab_simulator.feeder import three_bus_feeder
from faultlab_simulator.network.settings import GridSettings, Index, Meter, Positive, Settings
from faultlab_simulator.network.tables import Network
from faultlab_simulator.operating_point import Harmonic, OperatingPoint

HARMONICS = (5, 7, 11, 13)
Percent = Annotated[Any, Varies(0, 20)]


class NetworkTable(GridSettings):
    pandapower_json: str | None = Field(default=None, repr=False)
    """What `file` named, so that the suite is enough by itself. None is the three-bus feeder."""

    def tables(self) -> Network:
        text = self.pandapower_json
        return three_bus_feeder() if text is None else Network.from_json(text)


class NamedMeter(Meter):
    name: Annotated[str, Field(pattern=r"^[\w][\w -]{0,63}$")]
    current_range_a: Positive | None = None


class RecordTable(Settings):
    sample_rate_hz: Annotated[float, Field(ge=100, le=1e7, strict=True)]
    duration_s: Annotated[float, Field(gt=0, le=3600, strict=True)]
    onset_s: Annotated[Any, Varies(0)]
    max_step_us: Annotated[float, Field(ge=0.1, le=50, strict=True)] = 25.0
    extras: tuple[Literal[*EXTRAS], ...] = ()  # type: ignore[valid-type]

    @property
    def samples(self) -> int:
        return round(self.duration_s * self.sample_rate_hz)


class OperatingPoints(Table):
    repeats: Annotated[int, Field(ge=1, strict=True)] = 1
    frequency_offset_hz: Annotated[Any, Varies(-5, 5)] = 0
    source_pu: Annotated[Any, Varies(0.5, 1.5)] = None
    source_strength: Annotated[Any, Varies(0.01, 100)] = 1
    load_scale: Annotated[Any, Varies(0, 100, per="load")] = 1
    load_unbalance: Annotated[Any, Varies(0, 1, per="load")] = 0
    load_unbalance_deg: Annotated[Any, Varies(-360, 360, per="load")] = 0
    generation_scale: Annotated[Any, Varies(0, 100)] = 1
    irradiance_w_m2: Annotated[Any, Varies(0, 1500)] = 1000
    cell_temperature_c: Annotated[Any, Varies(-40, 100)] = 25
    harmonic_5_percent: Percent = 0
    harmonic_7_percent: Percent = 0
    harmonic_11_percent: Percent = 0
    harmonic_13_percent: Percent = 0
    harmonic_deg: Annotated[Any, Varies(-360, 360, per="harmonic")] = 0

    def build(self, row: Row) -> OperatingPoint:
        harmonics = tuple(
            Harmonic(order, row[f"harmonic_{order}_percent"] / 100, angle_deg)
            for order, angle_deg in zip(HARMONICS, row["harmonic_deg"], strict=True)
            if row[f"harmonic_{order}_percent"]
        )
        same = {name: row[name] for name in OperatingPoint.__annotations__ if name in row}
        return OperatingPoint(**same, harmonics=harmonics)


class InverterTable(Settings):
    ride_through: Annotated[Any, Varies(options=("constant", "cessation", "support"))] = "constant"


class RecorderTable(Settings):
    """Whatever is left out is ideal."""

    ct_knee_share: Annotated[Any, Varies(0, above=True)] = None
    cutoff_hz: Annotated[Any, Varies(100)] = None
    ratio_error: Annotated[Any, Varies(-0.5, 0.5, per="channel")] = None
    snr_db: Annotated[Any, Varies(-20, 200)] = None
    bits: Annotated[Any, Varies(2, 24, whole=True)] = None
    voltage_range_pu: Annotated[Any, Varies(0, above=True)] = 2.5


class Suite(Settings):
    """A resolved suite. `load_suite` makes one from a name, a file or a dictionary."""

    seed: Index = 0
    split_by: Literal["location", "operating_point", "case"] = "location"
    record: RecordTable
    meters: Annotated[tuple[NamedMeter, ...], Field(min_length=1)]
    operating_points: OperatingPoints = Field(default_factory=OperatingPoints)
    inverter: InverterTable = Field(default_factory=InverterTable)
    recorder: RecorderTable = Field(default_factory=RecorderTable)
    faults: events.Faults | None = None
    high_impedance_faults: events.HighImpedanceFaults | None = None
    capacitor_switching: events.CapacitorSwitching | None = None
    load_steps: events.LoadSteps | None = None
    motor_starts: events.MotorStarts | None = None
    transformer_inrush: events.TransformerInrush | None = None
    clouds: events.Clouds | None = None
    none: events.Nothing | None = None
    compress: StrictBool = False
    network: NetworkTable = Field(default_factory=NetworkTable)

    _origin: str = PrivateAttr("the suite")

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @property
    def origin(self) -> str:
        """What to call the suite in a message."""
        return self._origin

    @property
    def event_tables(self) -> dict[str, EventTable]:
        return {
            key: table for key, table in self if isinstance(table, EventTable) and table.repeats
        }

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_dict(), multiline_strings=True)
