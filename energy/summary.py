"""Recorded activity to an energy report."""

from collections.abc import Sequence
from dataclasses import astuple
from math import ceil, inf

import numpy as np
from numpy.typing import NDArray

from neurobgs.energy.activity import Recording
from neurobgs.energy.costs import Costs
from neurobgs.energy.pricing import SCHEDULES, Amount, AnnPricing, Parts, SnnPricing
from neurobgs.energy.results import (
    Energies,
    EnergyReport,
    LayerReport,
    MemoryReport,
    Power,
    Spread,
)
from neurobgs.energy.workload import Workload
from neurobgs.errors import UserError

Ledger = dict[str, NDArray[np.float64]]
"""Named figures, each [layers, frames]."""


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < inf:
        raise UserError(f"The frame rate must be above 0, not {fps:g}.")


def summarise(
    recordings: Sequence[Recording],
    steps: int | None,
    costs: Costs,
    *,
    model: str = "",
    source: str = "",
    fps: float | None = None,
    uncounted: Sequence[str] = (),
) -> EnergyReport:
    """`steps` is `None` for an ANN. The recordings differ in their frame size at most."""
    ledgers = [_ledger(recording, steps, costs) for recording in recordings]
    ledger = {key: np.hstack([each[key] for each in ledgers]) for key in ledgers[0]}
    totals = {key: float(figures.sum(axis=0).mean()) for key, figures in ledger.items()}
    schedule = min(SCHEDULES, key=lambda name: totals[name]) if steps else None
    twin_keys = ("ann.paper", "ann.counted", "ann")
    keys = ("paper", "counted", schedule) if schedule else twin_keys

    def layer_report(row: int, layer: Workload) -> LayerReport:
        mean = {key: float(figures[row].mean()) for key, figures in ledger.items()}
        fires = steps and layer.fires
        bits = layer.membrane_bits(steps) if steps else layer.dense_bits
        return LayerReport(
            name=layer.name,
            role=layer.role,
            neurons=round(mean["neurons"]),
            spikes=mean["spikes"],
            rate=mean["rate"] if fires else None,
            rate_per_step=mean["rate"] / steps if steps and fires else None,
            macs=round(mean["macs"]),
            accumulates=mean["accumulates"],
            neuron_updates=round(mean["updates"]),
            paper_operations=round(mean["paper_operations"]),
            energy_pj=Energies(*(mean[key] for key in keys)),
            twin_macs=round(mean["ann.macs"]) if steps else None,
            twin_energy_pj=Energies(*(mean[key] for key in twin_keys)) if steps else None,
            weight_bytes=layer.weights,
            membrane_bytes=ceil(ledger["held_bytes"][row].max()),
            accumulator_bits=None if layer.role == "background" else bits,
            fan_in=layer.fan_in,
            fan_out=layer.fan_out,
            mean_spikes_per_step=mean["spikes"] / (steps or 1),
            peak_spikes_per_step=int(ledger["peak_spikes"][row].max()),
        )

    layers = [layer_report(*numbered) for numbered in enumerate(recordings[0].layers)]
    rates = [layer.rate for layer in layers if layer.rate is not None]
    avrs = float(np.mean(rates)) if rates else None
    energy = Energies(*(totals[key] for key in keys))
    twin = Energies(*(totals[key] for key in twin_keys)) if steps else None
    by_frame = dict(zip(vars(energy), (ledger[key].sum(axis=0) for key in keys), strict=True))
    most = totals.get("most_accumulates")
    rivals = {"counted": "ann.counted"} | dict.fromkeys(SCHEDULES, "ann")
    return EnergyReport(
        model=model,
        source=source,
        frames=len(by_frame["counted"]),
        steps=steps,
        avrs=avrs,
        avrs_per_step=avrs / steps if steps and avrs is not None else None,
        neurons=round(totals["neurons"]),
        spikes=totals["spikes"],
        macs=round(totals["macs"]),
        accumulates=totals["accumulates"],
        neuron_updates=round(totals["updates"]),
        twin_macs=round(totals["ann.macs"]) if steps else None,
        energy_pj=energy,
        twin_energy_pj=twin,
        spread_pj={name: _spread(figures) for name, figures in by_frame.items()},
        memory_pj={
            way: MemoryReport(
                **{part: totals[f"{way}.{part}"] for part in Parts._fields}, total=totals[way]
            )
            for way in (*SCHEDULES, "ann")
            if way in totals
        },
        schedule=schedule,
        synapse_rate=totals["accumulates"] / most if most else None,
        break_even={
            way: _break_even(totals[f"{way}.silent"], totals[f"{way}.saturated"], totals[rival])
            for way, rival in rivals.items()
            if most
        },
        power=_power(float(fps), energy, twin, totals) if fps else None,
        layers=layers,
        uncounted=list(uncounted),
        costs=costs,
        counted_pj_by_frame=by_frame["counted"].round().tolist(),
    )


def _ledger(recording: Recording, steps: int | None, costs: Costs) -> Ledger:
    ann = AnnPricing(recording.layers, costs)
    snn = SnnPricing(recording.layers, costs, steps) if steps else None
    rows = []
    activities = np.array(recording.frames, float).transpose(1, 2, 0)
    for layer, (spikes, peak_spikes, accumulates) in zip(recording.layers, activities, strict=True):
        row: dict[str, Amount] = {
            "neurons": layer.neurons,
            "spikes": spikes,
            "peak_spikes": peak_spikes,
            "rate": spikes / max(layer.neurons, 1),
            "accumulates": accumulates,
            "paper_operations": layer.paper_operations,
            "macs": snn.macs(layer) if snn else layer.macs,
            "updates": snn.updates(layer) if snn else 0,
            "held_bytes": layer.state_bytes + (snn.membrane_bits(layer) / 8 if snn else 0),
            "ann.macs": layer.macs,
            "ann.paper": ann.paper(layer),
            "ann.counted": ann.counted(layer),
            **_itemised("ann", ann.with_memory(layer)),
        }
        rows.append(row | _spiking_figures(snn, layer, spikes, accumulates) if snn else row)
    frames = len(recording.frames)
    return {key: np.array([np.full(frames, row[key], float) for row in rows]) for key in rows[0]}


def _spiking_figures(
    snn: SnnPricing, layer: Workload, spikes: Amount, accumulates: Amount
) -> dict[str, Amount]:
    most = layer.spike_connections * snn.steps
    figures = {
        "paper": snn.paper(layer, spikes),
        "counted": snn.counted(layer, accumulates),
        "most_accumulates": most,
    }
    for schedule in SCHEDULES:
        figures |= _itemised(schedule, snn.with_memory(layer, accumulates, schedule))
    for extreme, count in (("silent", 0), ("saturated", most)):
        figures[f"counted.{extreme}"] = snn.counted(layer, count)
        for schedule in SCHEDULES:
            figures[f"{schedule}.{extreme}"] = sum(snn.with_memory(layer, count, schedule))
    return figures


def _itemised(way: str, parts: Parts) -> dict[str, Amount]:
    return {way: sum(parts)} | {f"{way}.{name}": part for name, part in parts._asdict().items()}


def _break_even(silent: float, saturated: float, twin: float) -> float | None:
    """Energy rises in a straight line with the rate."""
    return None if twin < silent else min((twin - silent) / (saturated - silent), 1.0)


def _spread(figures: NDArray) -> Spread:
    return Spread(float(figures.std()), *np.percentile(figures, [0, 50, 95, 100]).tolist())


def _power(fps: float, energy: Energies, twin: Energies | None, totals: dict[str, float]) -> Power:
    def milliwatts(picojoules: Energies) -> Energies:
        return Energies(*(each * fps * 1e-9 for each in astuple(picojoules)))

    return Power(
        fps,
        milliwatts(energy),
        milliwatts(twin) if twin else None,
        totals["accumulates"] * fps,
        totals["macs"] * fps,
    )
