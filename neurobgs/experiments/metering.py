"""Joins the host step, a model's network and the energy counts, for `energy` and `compare`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from neurobgs.arrays import Planes, Size
from neurobgs.converters.run_onnx import onnx_form
from neurobgs.datasets.clip import Clip, Frame
from neurobgs.energy.activity import Activities, Counter, Recording
from neurobgs.energy.costs import Costs
from neurobgs.energy.frontend import front_end_activity, front_end_workloads
from neurobgs.energy.results import EnergyReport
from neurobgs.energy.summary import summarise
from neurobgs.energy.workload import VALUE_BITS, Workload, graph_workloads, workloads
from neurobgs.engine.engine import Engine
from neurobgs.errors import UserError
from neurobgs.evaluation.tables import printable
from neurobgs.files import PathLike
from neurobgs.graph.graph import inputs_of
from neurobgs.inference.backends import foreground
from neurobgs.inference.running import host_of
from neurobgs.model import Model, SparseModel, SpikingModel, TwinModel
from neurobgs.modelfile import BUILTIN, ModelLike
from neurobgs.report.snapshot import Snapshot


class _Network(NamedTuple):
    """A model's network at one size."""

    layers: list[Workload]
    work: Callable[[Planes], tuple[Activities, Activities]]
    """A frame's work, and where it differs, that of the same weights as an ANN."""


class Meter:
    """Call `start` for each clip, then `add` for each of its frames in order.

    `show_frame` is the frame of the snapshot, counting from 1; by default it is the busiest.
    """

    def __init__(
        self,
        model: Model,
        size: int | Size | None = None,
        threads: int = 1,
        show_frame: int | None = None,
    ) -> None:
        if threads < 1:
            raise UserError(f"--threads must be 1 or more, not {threads}.")
        if show_frame is not None and show_frame < 1:
            raise UserError(f"--show-frame counts from 1, so it cannot be {show_frame}.")
        self.model, self.threads, self._show_frame, self._frames = model, threads, show_frame, 0
        self._preprocessing = model.preprocessing.at(size)
        self._engine = Engine(model.graph, threads) if isinstance(model, SpikingModel) else None
        self._networks: dict[Size, _Network] = {}
        self._recordings: dict[Size, Recording] = {}
        self._uncounted: list[str] = []
        self._shown: tuple[int, str, Frame, Planes] | None = None

    def start(self, clip: Clip) -> None:
        self._clip = clip
        self._host = host_of(self.model, clip.fps, self._preprocessing.size)

    def add(self, frame: Frame) -> None:
        before = self._host.operations
        planes = self._host.planes(frame.image)
        size = planes.shape[1], planes.shape[2]
        if size not in self._networks:
            self._networks[size] = self._network(planes, size)
            front_end = front_end_workloads(self._preprocessing.planes, size)
            self._recordings[size] = Recording([*front_end, *self._networks[size].layers])
        own, on_counts = self._networks[size].work(planes)
        work = sum(layer.accumulates for layer in own.values())
        self._recordings[size].add(
            front_end_activity(before, self._host.operations) | own, on_counts
        )
        self._frames += 1
        busiest = not self._shown or work > self._shown[0]
        if self._frames == self._show_frame if self._show_frame else busiest:
            self._shown = work, f"{self._clip.name} {frame.name}", frame, planes.copy()

    def report(
        self, name: str, source: str, costs: Costs, fps: float | None = None
    ) -> EnergyReport:
        recordings, steps = list(self._recordings.values()), self.model.steps
        return summarise(
            recordings, steps, costs, model=name, source=source, fps=fps, uncounted=self._uncounted
        )

    def snapshot(self) -> Snapshot | None:
        if (self._show_frame or 0) > self._frames:
            raise UserError(f"--show-frame is {self._show_frame}, of {self._frames} frames.")
        if not (self._shown and self._engine):
            return None
        (_, name, frame, planes), graph = self._shown, self._engine.graph
        mask, trains = foreground(self._engine, planes), self._engine.spike_trains(planes)
        if graph.topology.levels:  # Held through every step.
            held = inputs_of(graph.topology, planes).view(np.uint8) * np.uint32(2**graph.steps - 1)
            trains = {"retina": held} | trains
        return Snapshot(name, frame.image, mask, trains, graph.steps)

    def _network(self, example: Planes, size: Size) -> _Network:
        model, engine = self.model, self._engine
        if engine:
            counter = Counter(engine.graph.topology, size)
            return _Network(
                graph_workloads(engine.graph, size),
                lambda planes: counter.spikes(planes, engine.spike_trains(planes)),
            )
        from neurobgs.energy.onnx_layers import OnnxLayers

        onnx = OnnxLayers(onnx_form(model), model.inputs(example), self.threads)
        if not isinstance(model, TwinModel):
            self._uncounted = onnx.uncounted
            return _Network(onnx.workloads, lambda planes: (onnx.activities(planes), {}))
        topology, counter = model.topology, Counter(model.topology, size)

        def count(planes: Planes) -> tuple[Activities, Activities]:
            return counter.activations(planes, onnx.activations(model.inputs(planes), topology)), {}

        bits = model.activation_bits if isinstance(model, SparseModel) else VALUE_BITS
        layers = workloads(topology, size, 1, bits, model.weight_bits)
        shuffles = model.recipe.get("network", {}).get("shuffle")
        return _Network(layers[: -1 if shuffles else None], count)


def model_name(model: ModelLike) -> str:
    return model.kind if isinstance(model, Model) else printable(Path(model or BUILTIN).stem)


def source_name(source: PathLike, clips: list[Clip]) -> str:
    return printable(clips[0].name if len(clips) == 1 else Path(source).resolve().name)


@contextmanager
def opencv_threads(threads: int) -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(threads)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
