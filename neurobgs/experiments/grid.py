"""The variants of a sweep: a checked recipe for each combination of the values given."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from typing import Any, cast

import msgspec
import numpy as np

from neurobgs.errors import UserError
from neurobgs.model import KINDS, Kind
from neurobgs.sections import Table
from neurobgs.training.assembly import assemble, base_table
from neurobgs.training.recipe import overlaid

Point = dict[str, Any]
"""A value for each key that is varied."""

CONVERTED = "converted"
"""An `arch` of sweeps alone: the twin, made spiking by setting its thresholds."""

STUDY: list[Point] = [
    *(
        {"arch": arch, "width": width, "price": price}
        for arch in ("saen", "sparse")
        for width, price in ((1, 1), (0.5, 1), (0.5, 4), (0.25, 1))
    ),
    *({"arch": "aen", "width": width} for width in (1, 0.25)),
]
"""Spiking against ANN. The sparse ANN gets every width and price that the spiking network gets."""

PREVIEW_STEPS = 1000
_STEPS_PER_EPOCH = 100
"""A guess, to weigh epochs against steps before the frames are known."""

_PRICES = ("accumulates", "spikes")
_OF_TRAINING = ("phases.*.mode", "loss.eta", "loss.alpha")
_OF_NEURONS = ("network.steps", "network.reset", "network.decay", "network.initial_membrane")
_OF_PENALTY = (
    *("price", "loss.accumulates", "loss.spikes", "loss.*_price", "loss.free_start"),
    *("loss.energy_budget", "phases.*.quantised", "network.silent"),
)
_IGNORED_KEYS = {
    "sparse": (*_OF_TRAINING, *_OF_NEURONS),
    "aen": (*_OF_TRAINING, *_OF_NEURONS, *_OF_PENALTY, "network.weight_bits"),
    CONVERTED: (*_OF_TRAINING, *_OF_PENALTY),
}
"""What makes no difference to an `arch`, so that it is trained once for all their values."""


@dataclass(frozen=True)
class Variant:
    name: str
    values: Point
    arch: str
    recipe: Any
    is_short: bool
    """It has fewer steps than its preset."""

    @property
    def trained_kind(self) -> Kind:
        return _trained_kind(self.arch)


def grid(vary: Mapping[str, Any]) -> list[Point]:
    columns = [_listed(values) for values in vary.values()]
    for key, values in zip(vary, columns, strict=True):
        if not values:
            raise UserError(f"--vary {key} has no values. Write it as {key}=V1,V2.")
    return [dict(zip(vary, values, strict=True)) for values in product(*columns)]


def variants(
    points: Sequence[Point], preset: str | None, changes: Table, preview: bool
) -> list[Variant]:
    """In order, without those that repeat an earlier one."""
    found: dict[bytes, Variant] = {}
    telling = [key for key in points[0] if any(each.get(key) != points[0][key] for each in points)]
    for point in points:
        try:
            variant = _variant(point, telling, preset, changes, preview)
        except UserError as error:
            raise UserError(f"With {described(point)}: {error}") from error
        found.setdefault(msgspec.json.encode([variant.arch, variant.recipe]), variant)
    for key in points[0]:
        if all(_is_ignored(key, str(point.get("arch"))) for point in points):
            raise UserError(f"--vary {key} makes no difference to these networks. Leave it out.")
    return list(found.values())


def described(point: Point) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | dict) or not isinstance(values, Iterable):
        values = [values]
    return [each.tolist() if isinstance(each, np.generic | np.ndarray) else each for each in values]


def _trained_kind(arch: str) -> Kind:
    return cast(Kind, "aen" if arch == CONVERTED else arch)


def _is_ignored(key: str, arch: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in _IGNORED_KEYS.get(arch, ()))


def _variant(
    point: Point, telling: list[str], preset: str | None, changes: Table, preview: bool
) -> Variant:
    arch = str(point.get("arch", "saen"))
    if arch not in (*KINDS, CONVERTED):
        raise UserError(f"there is no such `arch`. Choose from {', '.join([*KINDS, CONVERTED])}.")
    kind = _trained_kind(arch)
    base = base_table(kind, preset, None, adapting=False)
    table = copy.deepcopy(overlaid(base, changes))
    values = {key: value for key, value in point.items() if not _is_ignored(key, arch)}
    for key, value in values.items():
        if key not in ("arch", "price"):
            _put(table, ("network.width" if key == "width" else key).split("."), value)
    recipe = assemble(kind, table, None, {})
    if "price" in values:
        if type(price := values["price"]) not in (int, float):
            raise UserError("`price` must be a number.")
        table["loss"] |= {name: price * table["loss"].get(name, 0) for name in _PRICES}
    if preview:
        table["phases"] = [own | {"steps_per_video": 0} for own in table["phases"]]
    if preview and (share := PREVIEW_STEPS / _length(recipe)) < 1:
        table["phases"] = [
            own | {"epochs": 0, "steps": max(1, round(share * phase.length(_STEPS_PER_EPOCH)))}
            for own, phase in zip(table["phases"], recipe.phases, strict=True)
        ]
    recipe = assemble(kind, table, None, {})
    parts = (arch if key == "arch" else f"{key}={values[key]}" for key in telling if key in values)
    return Variant(
        ", ".join(parts) or arch,
        values,
        arch,
        recipe,
        _length(recipe) < _length(assemble(kind, base, None, {})),
    )


def _length(recipe: Any) -> int:
    return sum(phase.length(_STEPS_PER_EPOCH) for phase in recipe.phases)


def _put(table: Any, path: list[str], value: Any) -> None:
    """A list's items go by their number from 0, or all at once by `*`."""
    name, *rest = path
    places: Iterable[Any] = [name]
    if isinstance(table, list):
        if name != "*" and name not in map(str, range(len(table))):
            raise UserError(
                f"`{name}` must be a place in a list, from 0 to {len(table) - 1}, or *."
            )
        places = range(len(table)) if name == "*" else [int(name)]
    elif not isinstance(table, dict) or (rest and name not in table):
        raise UserError(f"a recipe has no `{name}` there. `neurobgs info MODEL` prints one.")
    for place in places:
        if rest:
            _put(table[place], rest, value)
        else:
            table[place] = copy.deepcopy(value)
