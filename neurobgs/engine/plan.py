"""Lays a graph out for the kernels, at one frame size."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from neurobgs.engine.kernels import Events, Neurons, Window
from neurobgs.engine.vectors import LANE_UNIT, token
from neurobgs.errors import UserError
from neurobgs.graph import Graph, Layer
from neurobgs.topology import INPUT, LayerSpec, Size

MAX_LANES = 64
REGISTER_BYTES = 1024
"""How much of the vector registers a block's currents may take, over all steps."""
MAX_NEURONS = 2**31

Rows = tuple[int, int]
Phase = tuple[int, int]
"""An output pixel's place among those that a transposed convolution makes of one input pixel."""


@dataclass(frozen=True)
class Stage:
    spec: LayerSpec
    window: Window
    neurons: Neurons


class Plan:
    def __init__(self, graph: Graph, size: Size) -> None:
        self.graph, self.topology, self.sizes = graph, graph.topology, graph.topology.sizes(size)
        self.margin = max(spec.kernel for spec in self.topology.layers)
        # The first layer works on four pixels at a time, and may read that far past a row's end.
        self.plane_pitch = self.sizes[INPUT][1] + 2 * self.margin + 3 * self.topology.multiple
        self.stages: dict[str, Stage] = {}
        self._starts = self._events = 0
        for layer in graph.layers:
            self.stages[layer.spec.name] = self._stage(layer)
        if self._events >= MAX_NEURONS:
            raise UserError(f"{self._events:,} neurons is over the limit. Use a smaller --size.")

    def new_events(self) -> Events:
        """Room for every neuron to fire; only the pages that events reach are ever touched."""
        first, *_, last = (stage.neurons for stage in self.stages.values())
        row = max((first.groups + 3) * len(first.bias), self.plane_pitch)
        places, trains = np.empty((2, self._events), np.uint32)
        starts = np.zeros(self._starts, np.uint32)
        return Events(
            starts,
            places,
            trains,
            _aligned(np.zeros(last.groups * len(last.bias), np.int32)),
            _aligned(np.zeros(row, np.int32)),
        )

    def new_pairs(self) -> NDArray[np.int32]:
        return np.zeros(self._pairs_shape, np.int32)

    def rows_needed(self, band: Rows) -> dict[str, Rows]:
        """The rows of the input and of each layer that a band of the logits depends on."""
        rows = {self.topology.layers[-1].name: band}
        for spec in reversed(self.topology.layers):
            top, bottom = (row * spec.pool for row in rows[spec.name])
            if spec.transposed:
                top = -((spec.kernel - 1 - spec.padding - top) // spec.stride)
                bottom = (bottom - 1 + spec.padding) // spec.stride + 1
            else:
                top = top * spec.stride - spec.padding
                bottom = (bottom - 1) * spec.stride - spec.padding + spec.kernel
            for name in spec.inputs:
                known = rows.get(name, (top, bottom))
                rows[name] = (
                    max(0, min(top, known[0])),
                    min(self.sizes[name][0], max(bottom, known[1])),
                )
        return rows

    @property
    def _pairs_shape(self) -> tuple[int, int, int]:
        height = self.sizes[INPUT][0] + 2 * self.margin
        return -(-len(self.topology.planes) // 2), height, self.plane_pitch

    def _stage(self, layer: Layer) -> Stage:
        spec, steps = layer.spec, self.graph.steps
        up = spec.stride if spec.transposed else 1
        is_readout = layer is self.graph.layers[-1]
        # Events leave in raster order, a row at a time; the readout makes none, so takes all rows.
        phases = list(product(range(up), range(up)))
        groups = [phases] if is_readout else [phases[row * up :][:up] for row in range(up)]
        pixels = len(groups[0])
        if INPUT in spec.inputs:
            lanes = _lanes(spec.channels, MAX_LANES)
            window = self._dense_window(layer, lanes)
        else:
            # Sums may wrap on the way; only the whole current must fit. Membranes are int32.
            narrow = layer.current_bound < 2**15 and steps < 16
            dtype = np.dtype(np.int16 if narrow else np.int32)
            lanes = _lanes(pixels * spec.channels, REGISTER_BYTES // (steps * dtype.itemsize))
            window = self._event_window(layer, groups, lanes, dtype)
        height, width = self.sizes[spec.name]
        pitch = width + 2 * self.margin + 1
        blocks = -(-pixels * spec.channels // lanes)
        lanes_before = [
            [
                2 ** int(np.clip(pixel * spec.channels - block * lanes, 0, lanes)) - 1
                for pixel in range(1, up + 1)
            ]
            for block in range(blocks)
        ]
        neurons = Neurons(
            bias=_aligned(_padded(np.tile(layer.bias, pixels), lanes)),
            lanes_before=np.array(lanes_before, np.uint64),
            threshold=layer.threshold,
            initial=layer.initial,
            channels=spec.channels,
            up=up,
            groups=width // up,
            origin=self._starts + self.margin * pitch + self.margin,
            pitch=pitch,
            margin=self.margin,
            first_event=self._events,
            width=token(lanes // LANE_UNIT),
            steps=token(steps),
        )
        if not is_readout:
            self._starts += (height + 2 * self.margin) * pitch
            self._events += height * width * spec.channels
        return Stage(spec, window, neurons)

    def _dense_window(self, layer: Layer, lanes: int) -> Window:
        spec, (pairs, height, pitch) = layer.spec, self._pairs_shape
        weight = _padded(layer.weight.transpose(2, 3, 0, 1), 2)  # [y, x, out, plane]
        weight = _padded(weight.swapaxes(2, 3), lanes).reshape(spec.kernel**2, pairs, 2, -1, lanes)
        weight = weight.transpose(3, 0, 1, 4, 2)  # [block, tap, pair, lane, half]
        corner = self.margin - spec.padding
        taps = [
            [(pair * height + corner + y) * pitch + corner + x]
            for y, x, pair in np.ndindex(spec.kernel, spec.kernel, pairs)
        ]
        weights, no_runs = _aligned(weight.astype(np.int16)), np.zeros(0, np.int64)
        return Window(weights, np.array(taps), no_runs, spec.stride, spec.pool, pitch, 0, 0, False)

    def _event_window(
        self, layer: Layer, groups: list[list[Phase]], lanes: int, dtype: np.dtype
    ) -> Window:
        spec, taps = layer.spec, _taps(layer.spec)
        left, right = _reach(taps)
        sources = [self.stages[name].neurons for name in spec.inputs]
        source_ends = np.cumsum([source.channels for source in sources])
        runs, first_run, tables, table_rows = [], [0], [], 0
        for group in groups:
            merged = _padded(_merged_weights(layer, group), lanes)
            top, bottom = _reach([taps[down] for down, _ in group])
            for lane in range(0, merged.shape[3], lanes):
                phases = group[lane // spec.channels : -(-(lane + lanes) // spec.channels)]
                low, high = _reach([taps[across] for _, across in phases])
                block = merged[:, low - left : high - left, :, lane : lane + lanes]
                for source, end in zip(sources, source_ends, strict=True):
                    for row in range(top, bottom):
                        offset = source.origin + row * source.pitch
                        table_row = table_rows - low * source.channels
                        runs.append([offset + low, high - low, source.channels, table_row, offset])
                        table = block[row - left, :, end - source.channels : end]
                        tables.append(table.reshape(-1, lanes).astype(dtype))
                        table_rows += len(tables[-1])
                first_run.append(len(runs))
        return Window(
            weights=_aligned(np.concatenate(tables)),
            runs=np.array(runs, np.int64),
            first_run=np.array(first_run, np.int64),
            stride=1 if spec.transposed else spec.stride,
            pool=spec.pool,
            pitch=sources[0].pitch,
            left=left,
            right=right,
            rests=layer.initial + self.graph.steps * int(layer.bias.max()) < layer.threshold,
        )


def _taps(spec: LayerSpec) -> list[dict[int, int]]:
    """Along one axis, for each output phase: the kernel index at each offset into the input."""
    if not spec.transposed:
        return [{tap - spec.padding: tap for tap in range(spec.kernel)}]
    return [
        {
            (phase + spec.padding - tap) // spec.stride: tap
            for tap in range((phase + spec.padding) % spec.stride, spec.kernel, spec.stride)
        }
        for phase in range(spec.stride)
    ]


def _reach(taps: list[dict[int, int]]) -> tuple[int, int]:
    """The range of input offsets that these phases read between them."""
    return min(map(min, taps)), max(map(max, taps)) + 1


def _merged_weights(layer: Layer, group: list[Phase]) -> NDArray[np.int8]:
    """[row, column, in, phase · out] over all phases' window; zero where one does not read."""
    taps = _taps(layer.spec)
    first, end = _reach(taps)
    weight = layer.weight.transpose((2, 3, 0, 1) if layer.spec.transposed else (2, 3, 1, 0))
    merged = np.zeros(
        (end - first, end - first, weight.shape[2], len(group), weight.shape[3]), np.int8
    )
    for phase, (down, across) in enumerate(group):
        for (row, y), (column, x) in product(taps[down].items(), taps[across].items()):
            merged[row - first, column - first, :, phase] = weight[y, x]
    return merged.reshape(*merged.shape[:3], -1)


def _lanes(neurons: int, most: int) -> int:
    lanes = LANE_UNIT
    while lanes < neurons and 2 * lanes <= min(most, MAX_LANES):
        lanes *= 2
    return lanes


def _padded(array: NDArray, multiple: int) -> NDArray:
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % multiple)])


def _aligned(array: NDArray) -> NDArray:
    """A flat copy that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype)
    copy[:] = array.ravel()
    return copy
