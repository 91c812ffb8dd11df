"""What an energy report holds. Counts and energies are means over the frames, for one frame."""

from dataclasses import dataclass

from neurobgs.energy.costs import Costs
from neurobgs.energy.workload import Role

CAVEAT = "These are estimates from operation counts, not measured power."


@dataclass(frozen=True)
class Energies:
    paper: float
    counted: float
    with_memory: float


@dataclass(frozen=True)
class Spread:
    std: float
    min: float
    median: float
    p95: float
    max: float


@dataclass(frozen=True)
class LayerReport:
    """Rates are `None` for a layer that does not spike, and the twin's figures for an ANN."""

    name: str
    role: Role
    neurons: int
    spikes: float
    rate: float | None
    """Eq. 13: spikes a neuron over all the steps."""
    rate_per_step: float | None
    macs: int
    accumulates: float
    neuron_updates: int
    paper_operations: int
    energy_pj: Energies
    twin_macs: int | None
    twin_energy_pj: Energies | None
    weight_bytes: int
    membrane_bytes: int
    """At the largest frame size; for the background, its state."""
    accumulator_bits: int | None
    fan_in: int
    fan_out: int
    mean_spikes_per_step: float
    peak_spikes_per_step: int


@dataclass(frozen=True)
class MemoryReport:
    """`with_memory` in one way of running the network."""

    arithmetic: float
    weights: float
    signals: float
    state: float
    total: float


@dataclass(frozen=True)
class Power:
    fps: float
    milliwatts: Energies
    twin_milliwatts: Energies | None
    synaptic_operations_per_second: float
    """Accumulates."""
    macs_per_second: float


@dataclass(frozen=True)
class EnergyReport:
    model: str
    source: str
    frames: int
    steps: int | None
    """`None` for an ANN, as are the rates and the twin's figures."""
    avrs: float | None
    """Eq. 13, averaged over the spiking layers."""
    avrs_per_step: float | None
    neurons: int
    spikes: float
    macs: int
    accumulates: float
    neuron_updates: int
    twin_macs: int | None
    energy_pj: Energies
    twin_energy_pj: Energies | None
    spread_pj: dict[str, Spread]
    """Over the frames, for each of the three energies."""
    memory_pj: dict[str, MemoryReport]
    """For "layer_by_layer" and "step_by_step", and for the int8 "ann"."""
    schedule: str | None
    """The cheaper schedule, which `with_memory` is."""
    synapse_rate: float | None
    """The share of the connections fed by spikes that carry one in a step."""
    break_even: dict[str, float | None]
    """The `synapse_rate` at which "counted" or a schedule equals the twin's energy.

    `None` if the twin wins even against silence; 1 if it never wins.
    """
    power: Power | None
    layers: list[LayerReport]
    uncounted: list[str]
    """Parts of the network that are in none of the figures."""
    costs: Costs
    counted_pj_by_frame: list[float]
    caveat: str = CAVEAT
