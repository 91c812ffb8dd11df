"""Back ends that run a model in another library: ONNX Runtime, SpikingJelly, snnTorch or torch."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.converters.run_onnx import OnnxRuntime, onnx_form
from neurobgs.model import Model, SpikingModel, TwinModel

if TYPE_CHECKING:
    from torch import nn


class TorchRuntime:
    """Runs a torch module. torch has one thread count, which is put back after each pass."""

    def __init__(self, module: Any, model: Model, threads: int | None, device: str) -> None:
        from neurobgs.devices import open_device

        self._device, self._threads = open_device(device), threads
        self._inputs, self._exact = model.inputs, isinstance(model, SpikingModel)
        self.module, self.on_gpu = module.to(self._device), self._device.type != "cpu"

    def logits(self, planes: Planes) -> NDArray[np.float32]:
        return self.batch_logits(planes[None])[0]

    def batch_logits(self, batch: Planes) -> NDArray[np.float32]:
        import torch

        from neurobgs.devices import without_cudnn

        threads = torch.get_num_threads()
        torch.set_num_threads(self._threads or threads)
        try:
            with (
                torch.inference_mode(),
                without_cudnn() if self._exact and self.on_gpu else nullcontext(),
            ):
                inputs = torch.tensor(self._inputs(batch), device=self._device)
                return self.module(inputs.float()).cpu().numpy()
        finally:
            torch.set_num_threads(threads)


class OnnxBackend:
    def __init__(self, model: Model, threads: int | None) -> None:
        self._runtime, self._inputs = OnnxRuntime(onnx_form(model), threads), model.inputs

    def logits(self, planes: Planes) -> NDArray[np.float32]:
        return self._runtime.logits(self._inputs(planes))


def open_runtime(
    name: str, model: Model, threads: int | None, device: str
) -> OnnxBackend | TorchRuntime:
    """For a name that suits the model. Spiking logits are integers in float32."""
    match name, model:
        case "spikingjelly", SpikingModel(graph=graph):
            from neurobgs.converters.to_spikingjelly import to_spikingjelly

            return TorchRuntime(to_spikingjelly(graph), model, threads, device)
        case "snntorch", SpikingModel(graph=graph):
            from neurobgs.converters.to_snntorch import to_snntorch

            return TorchRuntime(to_snntorch(graph), model, threads, device)
        case "onnx", _:
            return OnnxBackend(model, threads)
    return TorchRuntime(_torch_network(model), model, threads, device)


def _torch_network(model: Model) -> "nn.Module":
    """A saved ANN that takes planes of any size."""
    import torch

    network: nn.Module
    if isinstance(model, TwinModel):
        from neurobgs.converters.from_torch import AnySize
        from neurobgs.saen.saved import autoencoder_of

        network = AnySize(autoencoder_of(model), model.topology.multiple)
    else:
        from neurobgs.mbs.saved import mbs_net_of

        network = mbs_net_of(model)
    return network.to(memory_format=torch.channels_last)
