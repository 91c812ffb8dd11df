"""A saved ANN as a torch module that takes planes of any size."""

import torch
from torch import nn

from neurobgs.converters.from_torch import AnySize
from neurobgs.model import Model


def torch_network(model: Model) -> nn.Module:
    network: nn.Module
    if model.kind == "mbs":
        from neurobgs.training import mbs

        network = mbs.network_of(model)
    else:
        from neurobgs.training import saen

        autoencoder = saen.network_of(model)
        network = AnySize(autoencoder, autoencoder.topology.multiple)
    return network.to(memory_format=torch.channels_last)
