"""The paper's seven context-path backbones, each cut into stages at 1/4, 1/16 and 1/32."""

from collections import OrderedDict
from typing import NamedTuple

import timm
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from neurobgs.errors import UserError

NO_WEIGHTS = "none"


class Design(NamedTuple):
    source: str
    """timm's name for the network and its ImageNet weights; GoogLeNet is torchvision's."""
    ends: tuple[str, str, str]
    """The last layer of each stage."""
    channels: tuple[int, int]
    mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEFAULT_STD
    rectify: bool = False
    """Xception's blocks begin with their ReLU, so its 1/16 map needs one of its own."""


_RESNET, _HALF = ("layer1", "layer3", "layer4"), (0.5, 0.5, 0.5)
BACKBONES = {
    "googlenet": Design(
        "googlenet", ("conv3", "inception4e", "inception5b"), (832, 1024), _HALF, _HALF
    ),
    "xception": Design(
        "legacy_xception.tf_in1k", ("block1", "block11", "act4"), (728, 2048), _HALF, _HALF, True
    ),
    "mobilenetv2": Design("mobilenetv2_100.ra_in1k", ("blocks1", "blocks4", "bn2"), (96, 1280)),
    "resnet18": Design("resnet18.a1_in1k", _RESNET, (256, 512)),
    "resnet34": Design("resnet34.a1_in1k", _RESNET, (256, 512)),
    "resnet50": Design("resnet50.a1_in1k", _RESNET, (1024, 2048)),
    "resnet101": Design("resnet101.a1_in1k", _RESNET, (1024, 2048)),
}


class Backbone(nn.Module):
    """An image classifier less its classifier: RGB in, its 1/16 and 1/32 maps out.

    `weights` is None for the published ImageNet weights, a file that holds them, or "none".
    """

    def __init__(self, name: str, weights: str | None) -> None:
        super().__init__()
        self.design = BACKBONES[name]
        layers = list(_layers(_classifier(name, weights)).items())
        a, b, c = ([name for name, _ in layers].index(end) + 1 for end in self.design.ends)
        self.early = nn.Sequential(OrderedDict(layers[:a]))
        self.middle = nn.Sequential(OrderedDict(layers[a:b]))
        self.late = nn.Sequential(OrderedDict(layers[b:c]))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        sixteenth = self.middle(self.early(image))
        return sixteenth.relu() if self.design.rectify else sixteenth, self.late(sixteenth)


def _layers(classifier: nn.Module) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {}
    for name, layer in classifier.named_children():
        if name == "blocks":
            layers |= {name + number: block for number, block in layer.named_children()}
        else:
            layers[name] = layer
    return layers


def _classifier(name: str, weights: str | None) -> nn.Module:
    source = BACKBONES[name].source
    googlenet = source == "googlenet"
    if weights is None:
        try:
            if googlenet:
                return torchvision.models.googlenet(weights="IMAGENET1K_V1")
            return timm.create_model(source, pretrained=True)
        except Exception as error:  # The hubs' clients share no error type.
            raise UserError(
                f"Cannot fetch the pretrained weights {source} ({type(error).__name__}). Give a "
                "copy with --backbone-weights FILE, or train from scratch with "
                "--backbone-weights none."
            ) from error
    if googlenet:
        classifier = torchvision.models.GoogLeNet(aux_logits=False, init_weights=False)
    else:
        classifier = timm.create_model(source)
    if weights != NO_WEIGHTS:
        _load(classifier, name, weights)
    return classifier


def _load(classifier: nn.Module, name: str, path: str) -> None:
    advice = f"Give the .safetensors or .pth file of {BACKBONES[name].source}."
    try:
        state = timm.models.load_state_dict(path, weights_only=True)
        # The classifier is dropped, so it may be missing or have any number of classes.
        state = {
            key: state[key] for key in state if not key.startswith(("fc.", "classifier.", "aux"))
        }
        missing, unexpected = classifier.load_state_dict(state, strict=False)
    except Exception as error:  # Each format fails in its own way.
        raise UserError(
            f"Cannot read {path} as weights of {name} ({type(error).__name__}). {advice}"
        ) from error
    if unexpected or not all(key.startswith(("fc.", "classifier.")) for key in missing):
        raise UserError(f"{path} holds the weights of another network than {name}. {advice}")
