"""MBS-Net (Wei, Jiang and Yilmaz, 2021): BiSeNet for two classes."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from neurobgs.mbs.backbones import Backbone

PLANES = ("red", "green", "blue")
CLASSES = 2
SPATIAL_CHANNELS = 256

Upsampling = Literal["bilinear", "deconvolution"]


class MBSNet(nn.Module):
    """Planes [N, 3, H, W] holding RGB − 128, to logits [N, 2, H, W].

    `weights` is as in `Backbone`. With `normalise` the input gets the mean and deviation that the
    backbone was pretrained with; without, it is scaled to [0, 1] as in the paper.
    """

    gain: Tensor
    offset: Tensor

    def __init__(
        self,
        backbone: str,
        weights: str | None,
        upsampling: Upsampling = "bilinear",
        normalise: bool = True,
    ) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, weights)
        design = self.backbone.design
        mean = torch.tensor(design.mean if normalise else (0.0,) * 3).view(3, 1, 1)
        deviation = torch.tensor(design.deviation if normalise else (1.0,) * 3).view(3, 1, 1)
        self.register_buffer("gain", 1 / (255 * deviation))
        self.register_buffer("offset", (128 / 255 - mean) / deviation)

        self.spatial = nn.Sequential(
            _halving(3, 64), _halving(64, 128), _halving(128, SPATIAL_CHANNELS)
        )
        self.attention = nn.ModuleList(AttentionRefinement(c) for c in design.channels)
        self.auxiliary = nn.ModuleList(nn.Conv2d(c, CLASSES, 1) for c in design.channels)
        self.fusion = FeatureFusion((SPATIAL_CHANNELS, *design.channels))
        self.deconvolution = None
        if upsampling == "deconvolution":
            self.deconvolution = nn.Sequential(_doubling(), _doubling(), _doubling())
        self.head = nn.Conv2d(CLASSES, CLASSES, 1)
        # Each fused channel starts as one class's evidence. From random weights both can start
        # on the same side, and the network then predicts no foreground for epochs.
        nn.init.dirac_(self.head.weight)

    def forward(self, planes: Tensor) -> Tensor:
        return self._logits(*self._paths(planes), planes)

    def with_auxiliary(self, planes: Tensor) -> list[Tensor]:
        """The logits, then those of the two auxiliary heads at the same size."""
        spatial, context = self._paths(planes)
        auxiliary = (head(tap) for head, tap in zip(self.auxiliary, context, strict=True))
        return [self._logits(spatial, context, planes), *(_resized(a, planes) for a in auxiliary)]

    def _paths(self, planes: Tensor) -> tuple[Tensor, list[Tensor]]:
        image = planes * self.gain + self.offset
        sixteenth, last = self.backbone(image)
        context = [self.attention[0](sixteenth), self.attention[1](last) * _global_mean(last)]
        return self.spatial(image), context

    def _logits(self, spatial: Tensor, context: list[Tensor], planes: Tensor) -> Tensor:
        fused = self.fusion(spatial, context)
        if self.deconvolution is None:
            # A 1×1 convolution commutes with bilinear upsampling, and costs 1/64 before it.
            return _resized(self.head(fused), planes)
        return self.head(self.deconvolution(fused)[..., : planes.shape[2], : planes.shape[3]])


class AttentionRefinement(nn.Module):
    """x · sigmoid(BN(conv(global mean of x)))"""

    def __init__(self, channels: int) -> None:
        super().__init__()
        conv = nn.Conv2d(channels, channels, 1)
        for parameter in conv.parameters():
            nn.init.zeros_(parameter)  # Every pretrained feature starts with the same say.
        self.gate = nn.Sequential(conv, nn.BatchNorm2d(channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(_global_mean(x))


class FeatureFusion(nn.Module):
    """f + f · gate(global mean of f), where f = ReLU(BN(conv3×3(all maps at 1/8, concatenated)))

    The sum over channels commutes with upsampling. So each map is first reduced, at its own size,
    to one channel for each class and place in the kernel, and only those 18 are upsampled.
    """

    shifts: Tensor

    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.channels = list(channels)
        self.conv = nn.Conv2d(sum(channels), CLASSES, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(CLASSES)
        nn.init.ones_(self.norm.bias)  # Two channels have none to spare for a dead ReLU.
        self.gate = nn.Sequential(
            nn.Conv2d(CLASSES, CLASSES, 1), nn.ReLU(), nn.Conv2d(CLASSES, CLASSES, 1), nn.Sigmoid()
        )
        shifts = torch.eye(9 * CLASSES).view(-1, CLASSES, 3, 3).transpose(0, 1).contiguous()
        self.register_buffer("shifts", shifts, persistent=False)

    def forward(self, spatial: Tensor, context: list[Tensor]) -> Tensor:
        weights = self.conv.weight.permute(0, 2, 3, 1).reshape(9 * CLASSES, -1, 1, 1)
        own, *others = weights.split(self.channels, dim=1)
        products = F.conv2d(spatial, own)
        for tap, weight in zip(context, others, strict=True):
            products = products + _resized(F.conv2d(tap, weight), spatial)
        fused = self.norm(F.conv2d(products, self.shifts, padding=1)).relu()
        return fused + fused * self.gate(_global_mean(fused))


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubling() -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(CLASSES, CLASSES, 2, stride=2), nn.BatchNorm2d(CLASSES))


def _global_mean(x: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(x, 1)


def _resized(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x.float().contiguous(), like.shape[2:], mode="bilinear")
