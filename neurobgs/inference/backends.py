"""The back ends that can run a model, by name."""

from typing import Protocol

from numpy.typing import NDArray

from neurobgs.errors import UserError
from neurobgs.graph import Planes
from neurobgs.model import Model

BACKENDS = ("engine", "spikingjelly", "snntorch", "onnx")


class Backend(Protocol):
    def logits(self, planes: Planes) -> NDArray:
        """[1 or 2, height, width]; for a spiking model, the graph's integers."""
        ...


def open_backend(name: str | None, model: Model, threads: int | None = None) -> Backend:
    """The default is the engine for a spiking model, and ONNX Runtime for an ANN."""
    name = name or ("engine" if model.graph else "onnx")
    if name not in BACKENDS:
        raise UserError(f"There is no back end {name!r}. Choose from {', '.join(BACKENDS)}.")
    if threads is not None and threads < 1:
        raise UserError(f"`threads` must be 1 or more, not {threads}.")
    if name != "onnx" and not model.graph:
        raise UserError(
            f"The {name} back end runs spiking models, and this is {model.kind!r}. Use onnx."
        )
    if name == "engine" and model.graph:
        from neurobgs.engine.engine import Engine

        return Engine(model.graph, threads)
    from neurobgs.inference.runtimes import open_runtime

    return open_runtime(name, model, threads)


def margin(logits: NDArray) -> NDArray:
    """The foreground's log-odds [height, width], in the logits' own scale."""
    return logits[1] - logits[0] if len(logits) == 2 else logits[0]
