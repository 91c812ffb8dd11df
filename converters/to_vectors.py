"""Test vectors for a hardware design: a graph's numbers, and all that it does on a few frames."""

import io
import json
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.converters.export import Export
from neurobgs.engine import reference
from neurobgs.engine.engine import Engine
from neurobgs.errors import UserError
from neurobgs.files import write_whole
from neurobgs.graph.graph import Graph, Layer, inputs_of, pack_train

FRAMES = 3
MAX_MEMBRANES = 2**26
"""Of one frame, over its steps. That is about a gigabyte of files."""
MANIFEST = "manifest.json"
RULE = (
    "At each of `steps` steps, in the order of `layers`: stack the layer's `inputs` along the "
    "channels, where `input` is the frame's, the same at every step. Convolve them as torch's "
    "conv2d does, or its conv_transpose2d if `transposed`; add `bias`, and take the maximum over "
    "cells of `pool`. That is the current I. Then U = decay * U + I, from U = `initial` at each "
    "frame. A neuron spikes if U >= `threshold`, and U then loses the threshold or becomes zero, "
    "as `reset` says. `membranes` holds U after that, times `membrane_scale`. The last layer has "
    "no neurons: its currents, summed over the steps and cropped, are the `logits`."
)
FILES = (
    "Each array is in `file`.npy, and in `file`.hex for $readmemh: a word of `bits` a line, in "
    "two's complement, with the last axis running fastest. Weights are [out, in, y, x], or "
    "[in, out, y, x] if transposed. Spikes and membranes are [step, channel, y, x]."
)


def write_vectors(graph: Graph, frames: Sequence[Planes], folder: Path) -> Export:
    """For the few of `frames` that have the most spikes."""
    sizes, engine = graph.topology.sizes(frames[0].shape[1:]), Engine(graph)
    neurons = sum(spec.channels * prod(sizes[spec.name]) for spec in graph.topology.spiking_layers)
    if neurons * graph.steps > MAX_MEMBRANES:
        raise UserError(
            f"A frame's {neurons * graph.steps:,} membranes are over the limit of "
            f"{MAX_MEMBRANES:,} for vectors. Give a smaller --size."
        )
    spikes = [sum(map(_spike_count, engine.spike_trains(each).values())) for each in frames]
    chosen = sorted(np.argsort(spikes, kind="stable")[-FRAMES:])
    (folder / MANIFEST).unlink(missing_ok=True)  # It must never describe half-replaced files.
    manifest = {
        "rule": RULE,
        "files": FILES,
        "steps": graph.steps,
        "layers": [_write_layer(graph, at, folder) for at in range(len(graph.layers))],
        "frames": [_write_frame(engine, frames[at], folder, n) for n, at in enumerate(chosen)],
    }
    write_whole(folder / MANIFEST, json.dumps(manifest, indent=1).encode())
    fired = sum(spikes[at] for at in chosen)
    return Export("vectors", (folder,), ("plain NumPy",), len(chosen), fired)


def _spike_count(train: NDArray[np.uint32]) -> int:
    return int(np.bitwise_count(train).sum())


def _write_layer(graph: Graph, index: int, folder: Path) -> dict[str, Any]:
    layer = graph.layers[index]
    spec, neuron = layer.spec, layer.neuron
    geometry = "name", "inputs", "stride", "padding", "transposed", "pool"
    about = {key: getattr(spec, key) for key in geometry}
    arrays: dict[str, NDArray] = {"weight": layer.weight, "bias": layer.bias}
    if layer is not graph.layers[-1]:
        arrays |= {
            key: np.full(1, getattr(neuron, key), np.int32) for key in ("threshold", "initial")
        }
        about |= {"reset": neuron.reset, "decay": neuron.decay}
        about["membrane_scale"] = neuron.resolution(graph.steps)
    stem = _stem(index, layer)
    return about | {key: _write(folder, f"{stem}.{key}", array) for key, array in arrays.items()}


def _write_frame(engine: Engine, planes: Planes, folder: Path, number: int) -> dict[str, Any]:
    graph, (_, height, width), place = engine.graph, planes.shape, f"frame{number}"
    logits, traces = reference.trace(graph, planes)
    np.testing.assert_equal(
        (logits, {name: pack_train(trace.spikes) for name, trace in traces.items()}),
        (engine.logits(planes), engine.spike_trains(planes)),
    )
    below, right = np.subtract(graph.topology.padded((height, width)), (height, width))
    inputs = inputs_of(graph.topology, np.pad(planes, ((0, 0), (0, below), (0, right))))
    layers = {}
    for index, layer in enumerate(graph.layers[:-1]):
        trace, stem = traces[layer.spec.name], f"{place}/{_stem(index, layer)}"
        word = np.int16 if layer.membrane_bound(graph.topology) < 2**15 else np.int32
        membranes = (trace.membranes * layer.neuron.resolution(graph.steps)).astype(word)
        layers[layer.spec.name] = {
            "spikes": _write(folder, f"{stem}.spikes", trace.spikes),
            "membranes": _write(folder, f"{stem}.membranes", membranes),
        }
    return {
        "input": _write(folder, f"{place}/input", inputs > 0 if graph.topology.levels else inputs),
        "layers": layers,
        "logits": _write(folder, f"{place}/logits", logits),
    }


def _stem(index: int, layer: Layer) -> str:
    """Numbered, as some file systems take two names that differ in case for one."""
    return f"{index:02}_{layer.spec.name}"


def _write(folder: Path, name: str, array: NDArray) -> dict[str, Any]:
    """Both forms of an array. Gives its entry in the manifest."""
    np.save(content := io.BytesIO(), array)
    write_whole(folder / f"{name}.npy", content.getbuffer())
    words = array.astype(array.dtype.newbyteorder(">")).tobytes().hex("\n", array.itemsize)
    bits = 8 * array.itemsize
    if array.dtype == bool:
        words, bits = words[1:].replace("\n0", "\n"), 1
    write_whole(folder / f"{name}.hex", f"{words}\n".encode())
    return {"file": name, "shape": array.shape, "bits": bits}
