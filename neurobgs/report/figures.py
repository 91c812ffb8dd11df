"""Charts as SVG, drawn directly: a plotting library takes longer to import than these to make."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from xml.etree import ElementTree

import numpy as np

from neurobgs.energy.results import EnergyReport
from neurobgs.report.comparison import Comparison
from neurobgs.report.wording import energy, percent

SPIKING, DENSE, INK, FAINT, RULE = "#0b7a75", "#b4bac2", "#1c2430", "#66707c", "#e2e5e9"
WIDE, HALF = 920, 440
LINE = 15
MOST_POINTS = 800


class Canvas:
    def __init__(self, title: str, width: int, height: int) -> None:
        self.root = ElementTree.Element(
            "svg",
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {height}",
            role="img",
            style="font: 12px system-ui, sans-serif; background: white",
        )
        self.add("title", title)

    def add(self, tag: str, text: str | None = None, **attributes: float | str) -> None:
        named = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
            for name, value in attributes.items()
        }
        ElementTree.SubElement(self.root, tag, named).text = text

    def text(self, x: float, y: float, text: str, anchor: str = "start", fill: str = FAINT) -> None:
        self.add("text", text, x=x, y=y + 4, text_anchor=anchor, fill=fill)

    def level(self, left: float, right: float, y: float, label: str) -> None:
        self.add("line", x1=left, x2=right, y1=y, y2=y, stroke=RULE)
        self.text(left - 8, y, label, "end")

    def __str__(self) -> str:
        return ElementTree.tostring(self.root, "unicode")


def rate_bars(report: EnergyReport) -> str:
    rows = [(layer.name, [layer.rate]) for layer in report.layers]
    return _bars("Spikes a neuron in each layer", rows, percent)


def energy_bars(report: EnergyReport) -> str:
    rows = [
        (layer.name, [layer.energy_pj.counted, getattr(layer.twin_energy_pj, "counted", None)])
        for layer in report.layers
    ]
    return _bars("Counted energy of each layer", rows, energy)


def _bars(
    title: str, rows: Sequence[tuple[str, list[float | None]]], worded: Callable[[float], str]
) -> str:
    pitch, left = 34, 100
    canvas = Canvas(title, HALF, pitch * len(rows))
    longest = max(value or 0 for _, values in rows for value in values) or 1
    for row, (name, values) in enumerate(rows):
        middle = pitch * (row + 0.5)
        canvas.text(left - 8, middle, _shortened(name, 14), "end", INK)
        if values == [None]:
            canvas.text(left, middle, "does not spike")
        for place, (value, colour) in enumerate(zip(values, (SPIKING, DENSE), strict=False)):
            if value is not None:
                y = middle + 13 * (place - (len(values) - 1) / 2)
                length = (HALF - left - 60) * value / longest
                canvas.add("rect", x=left, y=y - 5, width=max(length, 1), height=10, fill=colour)
                canvas.text(left + length + 6, y, worded(value), fill=FAINT if place else SPIKING)
    return str(canvas)


def timeline(report: EnergyReport) -> str:
    left, right, top, bottom = 64, WIDE - 8, 10, 170
    canvas = Canvas("Counted energy of each frame", WIDE, bottom + 26)
    series = np.array(report.counted_pj_by_frame)
    peaks = [part.max() for part in np.array_split(series, min(len(series), MOST_POINTS))]
    ticks = _ticks(0, series.max())

    def height(value: float) -> float:
        return bottom - (bottom - top) * value / ticks[-1]

    fixed = height(report.energy_pj.counted - report.accumulates * report.costs.accumulate_pj)
    peaks *= 2 if len(peaks) == 1 else 1
    xs = np.linspace(left, right, len(peaks))
    line = " ".join(f"{x:.1f},{height(peak):.1f}" for x, peak in zip(xs, peaks, strict=True))
    canvas.add("rect", x=left, y=fixed, width=right - left, height=bottom - fixed, fill="#f1f3f5")
    canvas.add("polygon", points=f"{left},{fixed:.1f} {line} {right},{fixed:.1f}", fill="#cfe7e5")
    for tick in ticks:
        canvas.level(left, right, height(tick), energy(tick))
    canvas.add("polyline", points=line, fill="none", stroke=SPIKING, stroke_width=1.5)
    canvas.text(left, bottom + 16, "frame 1")
    canvas.text(right, bottom + 16, f"frame {len(series):,}", "end")
    return str(canvas)


def accuracy_against_energy(comparison: Comparison) -> str:
    """A method with no energy figure is a level line."""
    scored = [(each.f_measure or 0, each) for each in comparison.methods]
    left, right, top = 64, WIDE - 250, 14
    bottom = top + max(200, LINE * len(scored))
    canvas = Canvas("F-measure against counted energy", WIDE, bottom + 44)
    powers = [log10(report.energy_pj.counted) for report in comparison.energy.values()]
    least, most = floor(min(powers) - 0.05), ceil(max(powers) + 0.05)
    ticks = _ticks(min(0.99, *(score for score, _ in scored)), 1)

    def across(power: float) -> float:
        return left + (right - left) * (power - least) / (most - least)

    def height(score: float) -> float:
        return bottom - (bottom - top) * (score - ticks[0]) / (ticks[-1] - ticks[0])

    for tick in ticks:
        canvas.level(left, right, height(tick), f"{100 * tick:g}%")
    for power in range(least, most + 1):
        canvas.add("line", x1=across(power), x2=across(power), y1=top, y2=bottom, stroke=RULE)
        canvas.text(across(power), bottom + 14, energy(10**power), "middle")
    canvas.text((left + right) / 2, bottom + 34, "counted energy a frame, log scale", "middle")
    label_y = -np.inf
    for rank, (score, method) in enumerate(sorted(scored, key=lambda pair: -pair[0])):
        y, colour = height(score), SPIKING if method.kind == "saen" else FAINT
        label_y = min(max(y, label_y + LINE), bottom + LINE * (rank + 2 - len(scored)))
        x = across(log10(method.energy_pj.counted)) if method.energy_pj else left
        leader = f"{x:.1f},{y:.1f} {right},{y:.1f} {right + 18},{label_y:.1f}"
        dashes = "1 3" if method.energy_pj else "6 4"
        canvas.add("polyline", points=leader, fill="none", stroke=colour, stroke_dasharray=dashes)
        if method.energy_pj:
            canvas.add("circle", cx=x, cy=y, r=6, fill=colour, stroke="white")
        label = f"{percent(method.f_measure)}  {_shortened(method.name, 26)}"
        canvas.text(right + 24, label_y, label, fill=colour)
    return str(canvas)


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers, at most six steps apart, that span the range."""
    magnitude = 10 ** floor(log10((high - low) / 5))
    step = next(magnitude * by for by in (1, 2, 5, 10) if magnitude * by * 5.001 >= high - low)
    return [step * at for at in range(floor(low / step), ceil(high / step - 1e-9) + 1)]


def _shortened(name: str, most: int) -> str:
    return name if len(name) <= most else f"…{name[1 - most :]}"
