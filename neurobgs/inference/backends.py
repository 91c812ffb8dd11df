"""The back ends that can run a model, by name."""

from typing import Protocol, runtime_checkable

from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.errors import UserError
from neurobgs.model import Model, SpikingModel

BACKENDS = ("engine", "spikingjelly", "snntorch", "onnx", "torch")
ON_TORCH = ("spikingjelly", "snntorch", "torch")


class Backend(Protocol):
    def logits(self, planes: Planes) -> NDArray:
        """[1 or 2, height, width]; for a spiking model, the graph's integers."""
        ...


@runtime_checkable
class BatchBackend(Backend, Protocol):
    on_gpu: bool

    def batch_logits(self, batch: Planes) -> NDArray: ...


def open_backend(
    name: str | None, model: Model, threads: int | None = None, device: str = "cpu"
) -> Backend:
    """The default is the fastest that can run this model on this device."""
    for_spikes, for_anns = ("engine", "onnx") if device == "cpu" else ("spikingjelly", "torch")
    spiking = isinstance(model, SpikingModel)
    name = name or (for_spikes if spiking else for_anns)
    if name not in BACKENDS:
        raise UserError(f"There is no back end {name!r}. Choose from {', '.join(BACKENDS)}.")
    if name not in ("onnx", "torch") and not spiking:
        raise UserError(
            f"The {name} back end runs spiking models, and this is {model.kind!r}. Use {for_anns}."
        )
    if name == "torch" and spiking:
        raise UserError("The torch back end runs ANNs. Use spikingjelly for a spiking model.")
    if device != "cpu" and name not in ON_TORCH:
        raise UserError(f"The {name} back end runs on the CPU. Leave out --backend or --device.")
    if threads is not None and threads < 1:
        raise UserError(f"`threads` must be 1 or more, not {threads}.")
    if name == "engine" and isinstance(model, SpikingModel):
        from neurobgs.engine.engine import Engine

        return Engine(model.graph, threads)
    from neurobgs.inference.runtimes import open_runtime

    return open_runtime(name, model, threads, device)


def log_odds_of(logits: NDArray) -> NDArray:
    """The foreground's log-odds [height, width], in the logits' own scale."""
    return logits[1] - logits[0] if len(logits) == 2 else logits[0]


def foreground(backend: Backend, planes: Planes) -> NDArray:
    """A boolean mask at the working size."""
    return log_odds_of(backend.logits(planes)) > 0
