"""The cost table: what one operation or memory access takes, in picojoules."""

import tomllib
from math import inf
from pathlib import Path

import msgspec

from neurobgs.errors import UserError
from neurobgs.files import PathLike

DEFAULT_TABLE = Path(__file__).with_name("cmos45.toml")
WORD_BITS = 64


class Sram(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kilobytes: float
    pj: float


class Costs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fields are explained in `cmos45.toml`."""

    name: str
    mac_pj: float
    accumulate_pj: float
    neuron_update_pj: float
    int8_multiply_pj: float
    int8_add_pj: float
    int32_add_pj: float
    reuse: int
    dram_pj: float
    sram: tuple[Sram, ...]

    def __post_init__(self) -> None:
        if not self.sram:
            raise UserError("`sram` needs at least one level")
        for table in (self, *self.sram):
            for key, value in msgspec.structs.asdict(table).items():
                if isinstance(value, int | float) and not 0 < value < inf:
                    raise UserError(f"`{key}` must be a number above 0, not {value}")
        if self.int32_add_pj < self.int8_add_pj:
            raise UserError("`int32_add_pj` cannot be less than `int8_add_pj`")

    def add_pj(self, bits: int) -> float:
        return self.int8_add_pj + (self.int32_add_pj - self.int8_add_pj) * max(bits - 8, 0) / 24

    def bit_pj(self, buffer_bits: float = 0) -> float:
        """Moving one bit to or from the smallest memory that holds a buffer of this size."""
        holding = [level for level in self.sram if level.kilobytes * 8192 >= buffer_bits]
        smallest = min(holding, key=lambda level: level.kilobytes, default=None)
        return (smallest.pj if smallest else self.dram_pj) / WORD_BITS


CostsLike = Costs | PathLike | None
"""A table, a TOML file of the entries that differ from the default, or `None` for the default."""


def load_costs(costs: CostsLike = None) -> Costs:
    if isinstance(costs, Costs):
        return costs
    table, path = tomllib.loads(DEFAULT_TABLE.read_text("utf-8")), Path(costs or DEFAULT_TABLE)
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
        if not given:
            raise UserError("it has no entries")
        name = given.get("name") or path.name
        if table.keys() - given.keys() - {"name"}:
            name = f"{name}, otherwise {table['name']}"
        return msgspec.convert(table | given | {"name": name}, Costs)
    except OSError as error:
        raise UserError(f"Cannot read the cost table {path}: {error.strerror}.") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise UserError(
            f"{path} is not a cost table: {error}.\n"
            f"Write it as UTF-8 TOML, with entries like those of {DEFAULT_TABLE}."
        ) from error
