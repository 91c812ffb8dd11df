"""Figures as text, and the verdicts that the page and the terminal share."""

from math import floor, log10

from neurobgs.energy.results import EnergyReport, Power
from neurobgs.report.comparison import Comparison, Method

ABSENT = "–"
WAYS = {
    "layer_by_layer": "Layer by layer",
    "step_by_step": "Step by step",
    "ann": "int8 ANN",
}
_ENERGY_UNITS = ("pJ", "nJ", "µJ", "mJ", "J")


def figure(value: float | None) -> str:
    """At least three significant digits, with no exponent."""
    if value is None:
        return ABSENT
    return f"{value:,.{max(0, 2 - floor(log10(abs(value)))) if value else 0}f}"


def whole(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.0f}"


def percent(value: float | None, digits: int = 1) -> str:
    return ABSENT if value is None else f"{value:.{digits}%}"


def energy(picojoules: float | None) -> str:
    if picojoules is None:
        return ABSENT
    power = min(int(log10(max(picojoules, 1)) // 3), len(_ENERGY_UNITS) - 1)
    return f"{figure(picojoules / 1000**power)} {_ENERGY_UNITS[power]}"


def ratio(spiking: float, twin: float) -> str:
    if not spiking:
        return "no"
    return f"{twin / spiking:,.1f}× less" if spiking < twin else f"{spiking / twin:,.1f}× more"


def break_even(report: EnergyReport, way: str) -> str:
    rate = report.break_even.get(way)
    return "twin always wins" if rate is None else "twin never wins" if rate == 1 else percent(rate)


def synapse_rate(report: EnergyReport) -> str:
    return (
        f"In a step, {percent(report.synapse_rate)} of the connections carry a spike. Spiking wins "
        f"below the break-even rate (counted energy: {break_even(report, 'counted')})."
    )


def throughput(power: Power) -> str:
    return (
        f"At {power.fps:g} fps: {power.synaptic_operations_per_second:.3g} synaptic operations "
        f"and {power.macs_per_second:.3g} multiply-adds a second."
    )


def energy_verdict(report: EnergyReport) -> list[str]:
    """The headline, then what qualifies it."""
    own, twin = report.energy_pj, report.twin_energy_pj
    if twin is None:
        lines = [
            f"This ANN needs {energy(own.counted)} a frame.",
            f"As {report.model} does not spike, every frame costs {whole(report.macs)} "
            f"multiply-adds. In int8, with its memory traffic, it needs {energy(own.with_memory)}.",
        ]
    else:
        outcome = ratio(own.counted, twin.counted)
        lines = [
            f"Spiking needs {outcome} energy than its ANN twin."
            if own.counted < twin.counted
            else f"The ANN twin wins: spiking needs {outcome} energy.",
            f"Counted, {report.model} takes {energy(own.counted)} a frame against "
            f"{energy(twin.counted)}, at an AvRs of {percent(report.avrs)} "
            f"({percent(report.avrs_per_step)} a step).",
            _memory_verdict(report),
        ]
    if report.uncounted:
        lines.append(f"Not counted: {', '.join(report.uncounted)}.")
    return lines


def _memory_verdict(report: EnergyReport) -> str:
    twin = report.memory_pj["ann"].total
    totals = {way: each.total for way, each in report.memory_pj.items() if way != "ann"}
    outcomes = " and ".join(
        f"{ratio(total, twin)} when run {WAYS[way].lower()}" for way, total in totals.items()
    )
    if min(totals.values()) >= twin:
        return f"With memory traffic, the int8 ANN wins: spiking needs {outcomes}."
    return f"With memory traffic, against an int8 ANN, it needs {outcomes}."


def comparison_verdict(comparison: Comparison) -> list[str]:
    reports = comparison.energy.values()
    headline, *details = energy_verdict(min(reports, key=lambda report: report.steps is None))
    if not comparison.scored_frames:
        return [headline, *details, "There are no labels, so accuracy is not scored."]

    def score(method: Method) -> str:
        return f"{percent(method.f_measure)} for {method.name}"

    models = [method for method in comparison.methods if method.name in comparison.energy]
    others = [method for method in comparison.methods if method.name not in comparison.energy]
    rival = max(others, key=lambda method: method.f_measure or 0)
    accuracy = (
        f"On {comparison.scored_frames:,} frames that no model trained on, the F-measure is "
        f"{', '.join(map(score, models))}; the best of the rest is {score(rival)}."
    )
    return [headline, accuracy, *details]
