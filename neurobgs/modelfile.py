"""One HDF5 file per model: a JSON header and plain arrays, with no pickle."""

import io
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from neurobgs.errors import UserError
from neurobgs.files import PathLike, write_whole
from neurobgs.graph import Graph, Layer
from neurobgs.model import Arrays, Kind, Model, Preprocessing
from neurobgs.topology import Topology

FORMAT_VERSION = 1
MAX_BYTES = 2**31
BUILTIN = "builtin"
BUILTIN_PATH = Path(__file__).with_name("builtin.h5")
_GROUPS = ("weights", "graph", "ann", "background", "trained_on")

ModelLike = Model | PathLike | None
"""A model, its file, or `None` or "builtin" for the built-in one."""


class _GraphHeader(msgspec.Struct):
    thresholds: list[int]
    initials: list[int]
    logit_scale: float


class _Header(msgspec.Struct):
    kind: Kind
    preprocessing: Preprocessing
    recipe: dict[str, Any]
    seed: int
    parameters: int
    topology: Topology | None
    graph: _GraphHeader | None


def save_model(model: Model, path: PathLike) -> None:
    groups: dict[str, Arrays] = {
        "weights": model.weights,
        "graph": {},
        "ann": {"onnx": np.frombuffer(model.onnx, np.uint8)} if model.onnx else {},
        "background": model.background,
        "trained_on": model.trained_on,
    }
    graph_header = None
    if model.graph:
        layers = model.graph.layers
        graph_header = _GraphHeader(
            [layer.threshold for layer in layers],
            [layer.initial for layer in layers],
            model.graph.logit_scale,
        )
        for layer in layers:
            groups["graph"][f"{layer.spec.name}.weight"] = layer.weight
            groups["graph"][f"{layer.spec.name}.bias"] = layer.bias
    header = _Header(
        model.kind,
        model.preprocessing,
        model.recipe,
        model.seed,
        model.parameters,
        model.topology,
        graph_header,
    )
    # Built in memory, as HDF5 does not recover from a disk that fills up under it.
    content = io.BytesIO()
    with h5py.File(content, "w", libver="v110") as file:
        file.attrs["neurobgs_format"] = FORMAT_VERSION
        file.attrs["header"] = np.bytes_(msgspec.json.encode(header))
        for name, arrays in groups.items():
            group = file.create_group(name)
            for key, array in arrays.items():
                packing = {"compression": "gzip", "shuffle": True} if array.nbytes > 4096 else {}
                group.create_dataset(
                    key, data=array, fletcher32=array.ndim > 0 and array.size > 0, **packing
                )
    write_whole(Path(path), content.getbuffer())


def load_model(model: ModelLike = None) -> Model:
    if isinstance(model, Model):
        return model
    path = BUILTIN_PATH if model in (None, BUILTIN) else Path(model or "")
    if not path.is_file():
        raise UserError(f"{path}: no such model file. `neurobgs train` makes one.")
    try:
        with h5py.File(path, "r") as file:
            return _read(file)
    except UserError as error:
        raise UserError(f"{path}: {error}.") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, msgspec.MsgspecError) as error:
        raise UserError(
            f"{path} is damaged or is not a NeuroBGS model ({error}). Copy or train it again."
        ) from error


def _read(file: h5py.File) -> Model:
    version = int(file.attrs["neurobgs_format"])
    if version > FORMAT_VERSION:
        raise UserError(
            f"it has format {version}, and this version reads up to {FORMAT_VERSION}. "
            "Upgrade NeuroBGS"
        )
    header = msgspec.json.decode(bytes(file.attrs["header"]), type=_Header)
    groups = _read_groups(file)
    if header.kind != "mbs" and (
        header.topology is None or header.topology.planes != header.preprocessing.planes
    ):
        raise UserError("its network does not read the planes that its preprocessing makes")
    return Model(
        kind=header.kind,
        preprocessing=header.preprocessing,
        recipe=header.recipe,
        seed=header.seed,
        parameters=header.parameters,
        weights=groups["weights"],
        topology=header.topology,
        graph=_read_graph(header, groups["graph"]) if header.kind == "saen" else None,
        onnx=None if header.kind == "saen" else groups["ann"]["onnx"].tobytes(),
        background=groups["background"],
        trained_on=groups["trained_on"],
    )


def _read_graph(header: _Header, arrays: Arrays) -> Graph:
    if header.topology is None or header.graph is None:
        raise UserError("it is a spiking model with no graph")
    neurons = zip(
        header.topology.layers, header.graph.thresholds, header.graph.initials, strict=True
    )
    layers = tuple(
        Layer(spec, arrays[f"{spec.name}.weight"], arrays[f"{spec.name}.bias"], threshold, initial)
        for spec, threshold, initial in neurons
    )
    return Graph(header.topology, layers, header.graph.logit_scale)


def _read_groups(file: h5py.File) -> dict[str, Arrays]:
    stored = {}
    for name in _GROUPS:
        group = _member(file, name, h5py.Group)
        stored[name] = {key: _member(group, key, h5py.Dataset) for key in group}
    arrays = [array for group in stored.values() for array in group.values()]
    if any(
        array.external or array.is_virtual or array.dtype.kind not in "biuf" for array in arrays
    ):
        raise UserError("it holds something other than plain arrays of its own")
    if sum(array.nbytes for array in arrays) > MAX_BYTES:
        raise UserError(f"its arrays are over the limit of {MAX_BYTES >> 30} GiB")
    return {
        name: {key: array[...] for key, array in group.items()} for name, group in stored.items()
    }


def _member(group: h5py.Group, name: str, kind: type) -> Any:
    if isinstance(group.get(name, getlink=True), h5py.SoftLink | h5py.ExternalLink):
        raise UserError(f"its {name!r} is a link, and links are never followed")
    if not isinstance(group[name], kind):
        raise TypeError(f"{name!r} is not a {kind.__name__}")
    return group[name]
