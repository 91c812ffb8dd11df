"""Writes a model in another format, and keeps it only if it runs just as the model does."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from neurobgs.arrays import Planes
from neurobgs.converters.formats import FORMATS, Runner
from neurobgs.converters.run_onnx import OnnxRuntime, onnx_form
from neurobgs.converters.shipping import host_folder, shipped_sources
from neurobgs.engine.engine import Engine
from neurobgs.errors import UserError
from neurobgs.files import written_whole
from neurobgs.frontend import retina
from neurobgs.frontend.background.estimator import Background
from neurobgs.frontend.host import Host
from neurobgs.model import MIN_SIDE, Model, SpikingModel

GENERATED_FRAMES = 2


@dataclass(frozen=True)
class Export:
    """An export that differs from the model in any spike or logit is never written."""

    to: str
    files: tuple[Path, ...]
    checked_in: tuple[str, ...]
    frames: int
    spikes: int | None
    """How many the engine fired on those frames; `None` for an ANN."""


def export(model: Model, to: str, output: Path, inputs: Sequence[Planes]) -> Export:
    """Check on `inputs`, or with none on generated planes."""
    Background((MIN_SIDE, MIN_SIDE), state=model.background)  # Refuses a damaged one.
    Host(model.preprocessing)  # Refuses unknown planes.
    form, inputs = FORMATS[to], inputs or list(_generated_planes(model))
    if form.fixed_size:
        model = replace(model, preprocessing=model.preprocessing.at(inputs[0].shape[1:]))
    spiking = isinstance(model, SpikingModel)
    with ExitStack() as stack:
        scratch = [stack.enter_context(written_whole(path)) for path in form.files(output)]
        form.write(model, *scratch)
        runners = form.open(model, scratch[0])
        spikes = _check(model, runners, inputs)
        for path, text in shipped_sources(host_folder(output), form.example(output)).items():
            stack.callback(_remove_if_empty, path.parent, output.parent)
            stack.enter_context(written_whole(path)).write_text(text, encoding="utf-8")
    files = tuple(form.outputs(output))
    return Export(to, files, tuple(runners), len(inputs), spikes if spiking else None)


def _remove_if_empty(folder: Path, home: Path) -> None:
    """What a failed export has made of the folders between `home` and `folder`."""
    with suppress(OSError):
        while folder != home:
            folder.rmdir()
            folder = folder.parent


def _generated_planes(model: Model) -> Iterator[Planes]:
    """Noise that fades in from left to right, so that every level of activity occurs."""
    size, rng = model.usual_size, np.random.default_rng(0)
    largest = retina.LEVELS + 1 if model.preprocessing.planes == retina.PLANES else 127
    for _ in range(GENERATED_FRAMES):
        noise = rng.integers(-largest, largest + 1, (len(model.preprocessing.planes), *size))
        yield (noise * np.linspace(0, 1, size[1]) ** 2).astype(np.int8)


def _check(model: Model, runners: dict[str, Runner], inputs: Iterable[Planes]) -> int:
    """The number of spikes."""
    spikes = 0
    engine = Engine(model.graph) if isinstance(model, SpikingModel) else None
    reference = engine or OnnxRuntime(onnx_form(model))
    for planes in tqdm(inputs, desc="checking", unit="frame", disable=None, leave=False):
        given = model.inputs(planes)
        trains = engine.spike_trains(planes) if engine else {}
        expected = {**trains, "the logits": reference.logits(planes if engine else given)}
        for runtime, run in runners.items():
            logits, found = run(given)
            for name, values in {**found, "the logits": logits}.items():
                if not np.array_equal(values, expected[name]):
                    raise UserError(
                        f"{runtime} differs from the model in {name}, so nothing was written. "
                        "Try another version of that library, or another format."
                    )
        spikes += sum(int(np.bitwise_count(train).sum()) for train in trains.values())
    return spikes
