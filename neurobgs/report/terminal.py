"""Results as text for the terminal."""

import json

import msgspec

from neurobgs.energy.results import EnergyReport
from neurobgs.evaluation.tables import text_table
from neurobgs.report import tables, wording
from neurobgs.report.comparison import Comparison


def as_json(result: EnergyReport | Comparison) -> str:
    return json.dumps(msgspec.to_builtins(result))


def energy_text(report: EnergyReport) -> str:
    makers = tables.activity_table, tables.energy_table, tables.totals_table, tables.memory_table
    notes = [wording.synapse_rate(report)] if report.synapse_rate is not None else []
    notes += [wording.throughput(report.power)] if report.power else []
    notes.append(f"{report.caveat} Costs: {report.costs.name}.")
    return "\n\n".join(
        [
            f"{report.model} on {report.source}: means for one frame, over {report.frames:,}",
            *(text_table(*make(report)) for make in makers),
            "\n".join(notes),
            "\n".join(wording.energy_verdict(report)),
        ]
    )


def comparison_text(comparison: Comparison) -> str:
    verdict = "\n".join([*wording.comparison_verdict(comparison), comparison.caveat])
    return f"{text_table(*tables.methods_table(comparison))}\n\n{verdict}"
