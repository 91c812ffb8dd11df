"""For each format: its files, how they are written, and how they are run again to check them."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.converters.metadata import describe, stored_background
from neurobgs.converters.run_onnx import OnnxRuntime, onnx_form
from neurobgs.converters.shipping import host_folder
from neurobgs.errors import UserError
from neurobgs.graph.graph import SpikeTrains, firing_levels, pack_train
from neurobgs.model import Model, SpikingModel

Runner = Callable[[Planes], tuple[NDArray, SpikeTrains]]
"""Planes to the logits and every spiking layer's trains."""

_IMPORTED = ("numpy", "snntorch", "spikingjelly", "torch")


@dataclass(frozen=True)
class Format:
    files: Callable[[Path], list[Path]]
    """Those that hold the network, the output first."""
    write: Callable[..., None]
    """Takes the model and a path for each file."""
    open: Callable[[Model, Path], dict[str, Runner]]
    """By the name of what runs the written file."""
    takes: type[Model] = SpikingModel
    fixed_size: bool = False
    """Whether the file is for one working size only."""
    has_example: bool = False

    def example(self, output: Path) -> Path | None:
        return output.with_name(f"{output.stem}_segment.py") if self.has_example else None

    def outputs(self, output: Path) -> list[Path]:
        """The files, any example, and last the front end's folder."""
        return [*self.files(output), *filter(None, [self.example(output)]), host_folder(output)]


def _source_files(output: Path) -> list[Path]:
    if output.suffix != ".py":
        raise UserError(f"{output}: this export is Python source, so its name must end in .py.")
    if output.stem in _IMPORTED:
        raise UserError(f"{output} would hide the library that it imports. Choose another name.")
    return [output, output.with_suffix(".npz")]


def _write_spikingjelly(model: SpikingModel, source: Path, weights: Path) -> None:
    from neurobgs.converters.standalone.on_spikingjelly import SpikingJellyNetwork
    from neurobgs.converters.to_source import write_source

    write_source(SpikingJellyNetwork, model, source, weights)


def _write_snntorch(model: SpikingModel, source: Path, weights: Path) -> None:
    from neurobgs.converters.standalone.on_snntorch import SnnTorchNetwork
    from neurobgs.converters.to_source import write_source

    write_source(SnnTorchNetwork, model, source, weights)


def _open_source(library: str, model: Model, path: Path) -> dict[str, Runner]:
    from neurobgs.converters.to_source import read_source

    return {library: partial(run_torch, read_source(path))}


def _write_nir(model: SpikingModel, path: Path) -> None:
    import nir

    from neurobgs.converters.to_nir import to_nir

    assert isinstance(model.preprocessing.size, tuple)
    network = to_nir(model.graph, model.preprocessing.size)
    network.metadata |= describe(model) | stored_background(model)
    content = io.BytesIO()  # HDF5 does not recover from a disk that fills up under it.
    nir.write(content, network)
    path.write_bytes(content.getbuffer())


def _open_nir(model: Model, path: Path) -> dict[str, Runner]:
    from neurobgs.converters.run_nir import IMPORTERS, NirNetwork

    return {
        f"{library}'s NIR importer": partial(run_torch, NirNetwork(path, library))
        for library in IMPORTERS
    }


def _write_onnx(model: Model, path: Path) -> None:
    import onnx

    from neurobgs.converters.to_onnx_events import has_event_form, to_onnx_events

    network = onnx.ModelProto.FromString(onnx_form(model))
    about = describe(model)
    for name, planes in stored_background(model).items():
        png = cv2.imencode(".png", planes.transpose(1, 2, 0))[1]
        about[name] = base64.b64encode(png.tobytes()).decode()
    if isinstance(model, SpikingModel) and has_event_form(model.graph):
        events = to_onnx_events(model.graph).SerializeToString()
        about["event_form"] = base64.b64encode(events).decode()
    onnx.helper.set_model_props(network, about)
    path.write_bytes(network.SerializeToString())


def _open_onnx(model: Model, path: Path) -> dict[str, Runner]:
    import onnx

    from neurobgs.converters.to_onnx import SPIKES

    runtime = OnnxRuntime(network := path.read_bytes())
    about = {each.key: each.value for each in onnx.ModelProto.FromString(network).metadata_props}
    events = OnnxRuntime(base64.b64decode(about["event_form"])) if "event_form" in about else None
    layers = model.topology.spiking_layers if isinstance(model, SpikingModel) else ()
    names = [spec.name for spec in layers]

    def run(planes: Planes) -> tuple[NDArray, SpikeTrains]:
        logits, *spikes = runtime.outputs(planes, ["logits", *(SPIKES + name for name in names)])
        if events:
            levels = firing_levels(int(about["levels"]))
            named = np.einsum(
                "plyx,l->pyx", planes.reshape(-1, len(levels), *planes.shape[1:]), levels
            )
            if not np.array_equal(events.logits(named), logits[0]):
                raise UserError("The ONNX network's two forms differ, so nothing was written.")
        return logits[0], dict(zip(names, map(pack_train, spikes), strict=True))

    return {"ONNX Runtime": run}


def run_torch(network: Any, planes: Planes) -> tuple[NDArray, SpikeTrains]:
    import torch

    with torch.inference_mode():
        logits, spikes = network.run(torch.from_numpy(planes[None].astype(np.float32)))
    trains = {name: pack_train(sequence[:, 0].numpy()) for name, sequence in spikes.items()}
    return logits[0].numpy(), trains


FORMATS = {
    "spikingjelly": Format(
        _source_files, _write_spikingjelly, partial(_open_source, "SpikingJelly")
    ),
    "snntorch": Format(_source_files, _write_snntorch, partial(_open_source, "snnTorch")),
    "nir": Format(lambda output: [output], _write_nir, _open_nir, fixed_size=True),
    "onnx": Format(lambda output: [output], _write_onnx, _open_onnx, Model, has_example=True),
}
