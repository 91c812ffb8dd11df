"""Results as tables: worded for people, or flattened for spreadsheets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from neurobgs.energy.results import Energies, EnergyReport, LayerReport
from neurobgs.evaluation.tables import Cell, csv_table
from neurobgs.report.comparison import Comparison, Method
from neurobgs.report.wording import (
    ABSENT,
    WAYS,
    break_even,
    energy,
    figure,
    percent,
    ratio,
    whole,
)

ENERGIES = {"counted": "Counted", "paper": "Paper's formula", "with_memory": "With memory"}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, rows: Sequence[dict[str, str]]) -> "Table":
        """Leaves out the columns that apply to no row."""
        header = [name for name in rows[0] if any(row[name] != ABSENT for row in rows)]
        return cls(header, [[row[name] for name in header] for row in rows])


def methods_table(comparison: Comparison) -> Table:
    return Table.of(
        [
            {
                "Method": method.name,
                "F-measure": percent(method.f_measure, 2),
                "IoU": percent(method.foreground_iou, 2),
                "Parameters": whole(method.parameters),
                "ms a frame": figure(method.ms_per_frame),
                "AvRs": percent(method.avrs),
            }
            | {
                title: energy(getattr(method.energy_pj, key, None))
                for key, title in ENERGIES.items()
            }
            for method in comparison.methods
        ]
    )


def totals_table(report: EnergyReport) -> Table:
    rows = []
    for key, title in ENERGIES.items():
        own, twin = getattr(report.energy_pj, key), getattr(report.twin_energy_pj, key, None)
        spread, power = report.spread_pj[key], report.power
        row = {
            "A frame": title,
            "Mean, pJ": f"{own:.3e}",
            "Twin, pJ": f"{twin:.3e}" if twin else ABSENT,
            "Spiking needs": ratio(own, twin) if twin else ABSENT,
            "Least": energy(spread.min if twin else None),
            "95th percentile": energy(spread.p95 if twin else None),
            "Most": energy(spread.max if twin else None),
        }
        if power:
            row[f"mW at {power.fps:g} fps"] = figure(getattr(power.milliwatts, key))
            row["Twin, mW"] = figure(getattr(power.twin_milliwatts, key, None))
        rows.append(row)
    return Table.of(rows)


def activity_table(report: EnergyReport) -> Table:
    def row(
        name: str, part: LayerReport | EnergyReport, rate: float | None, per_step: float | None
    ) -> dict[str, str]:
        return {
            "Layer": name,
            "Neurons": whole(part.neurons or None),
            "Spikes": whole(None if rate is None else part.spikes),
            "Rate": percent(rate),
            "A step": percent(per_step),
            "MACs": whole(part.macs or None),
            "Accumulates": whole(part.accumulates if part.neuron_updates else None),
            "Updates": whole(part.neuron_updates or None),
            "Twin's MACs": whole(part.twin_macs),
        }

    layers = [row(each.name, each, each.rate, each.rate_per_step) for each in report.layers]
    return Table.of([*layers, row("Total", report, report.avrs, report.avrs_per_step)])


def energy_table(report: EnergyReport) -> Table:
    def row(name: str, part: LayerReport | EnergyReport) -> dict[str, str]:
        cells = {"Layer, µJ": name}
        for key, title in ENERGIES.items():
            cells[title] = _microjoules(part.energy_pj, key)
            cells[f"Twin, {key.replace('_', ' ')}"] = _microjoules(part.twin_energy_pj, key)
        return cells

    return Table.of([*(row(each.name, each) for each in report.layers), row("Total", report)])


def _microjoules(energies: Energies | None, key: str) -> str:
    return f"{getattr(energies, key) / 1e6:,.3f}" if energies else ABSENT


def hardware_table(report: EnergyReport) -> Table:
    return Table.of(
        [
            {
                "Layer": layer.name,
                "Weight bytes": whole(layer.weight_bytes or None),
                "Membrane bytes": whole(layer.membrane_bytes or None),
                "Accumulator bits": whole(layer.accumulator_bits),
                "Fan-in": whole(layer.fan_in or None),
                "Fan-out": whole(layer.fan_out or None),
                "Spikes a step": whole(None if layer.rate is None else layer.mean_spikes_per_step),
                "Peak": whole(None if layer.rate is None else layer.peak_spikes_per_step),
            }
            for layer in report.layers
        ]
    )


def memory_table(report: EnergyReport) -> Table:
    return Table.of(
        [
            {"With memory": WAYS[way]}
            | {part.capitalize(): energy(value) for part, value in asdict(parts).items()}
            | {"Break-even rate": break_even(report, way) if way in report.break_even else ABSENT}
            for way, parts in report.memory_pj.items()
        ]
    )


def flat_csv(records: Sequence[LayerReport] | Sequence[Method]) -> str:
    """Every field in full, under its name in the JSON."""
    rows = [dict(_flattened(record)) for record in records]
    return csv_table(list(rows[0]), [list(row.values()) for row in rows])


def _flattened(record: Any) -> Iterator[tuple[str, Cell]]:
    for name, value in vars(record).items():
        if name.endswith("energy_pj"):
            yield from ((f"{name}.{key}", getattr(value, key, None)) for key in ENERGIES)
        else:
            yield name, value
