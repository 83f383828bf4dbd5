"""The survey's three networks, and each as an ONNX graph."""

import io

import torch
from torch import Tensor, nn
from torch.nn import functional

from hemalum.models.survey.inputs import COVER_PLANES, PALETTE_FEATURES, SQUARE
from hemalum.stains.staining import KINDS


def _layer(inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Cover(nn.Module):
    """A U-Net from `cover_input` to the logits of glass, tissue, overlay and ink."""

    example = (1, COVER_PLANES, 32, 32)

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _layer(COVER_PLANES, 16, size=4, stride=2),
                _layer(16, 32, stride=2),
                nn.Sequential(_layer(32, 32, stride=2), _layer(32, 32)),
                nn.Sequential(_layer(32, 64, stride=2), _layer(64, 64), _layer(64, 32)),
            ]
        )
        self.up = nn.ModuleList(
            [
                _layer(32, 32),
                nn.Sequential(_layer(32, 32), nn.Conv2d(32, 16, 1)),
                nn.Sequential(_layer(16, 32, size=1), nn.Conv2d(32, 16, 1)),
            ]
        )

    def forward(self, planes: Tensor) -> Tensor:
        skips = []
        for layer in self.down:
            skips.append(planes := layer(planes))
        for layer, skip in zip(self.up, skips[-2::-1], strict=True):
            planes = layer(skip + functional.interpolate(planes, scale_factor=2.0))
        return functional.pixel_shuffle(planes, 2)


class Palette(nn.Sequential):
    """From `palette` to the logits of `KINDS`, and ten times the logarithm of glass over white."""

    example = (1, PALETTE_FEATURES)

    def __init__(self) -> None:
        super().__init__(
            nn.BatchNorm1d(PALETTE_FEATURES),
            *(nn.Linear(PALETTE_FEATURES, 192), nn.SiLU(), nn.Dropout(0.1)),
            *(nn.Linear(192, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU()),
            nn.Linear(128, len(KINDS) + 3),
        )


class Scale(nn.Sequential):
    """From `scale_input` to the logarithms of the pixel size and of its likely error."""

    example = (2, 3, SQUARE, SQUARE)

    def __init__(self) -> None:
        super().__init__(
            _layer(3, 16, size=4, stride=2),
            *(_layer(16, 32, stride=2), _layer(32, 32)),
            *(_layer(32, 64, stride=2), _layer(64, 64)),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            *(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)),
        )


class _Likeliest(nn.Sequential):
    """For each pixel the likeliest class, and its probability in percent."""

    def forward(self, planes: Tensor) -> Tensor:
        logits = super().forward(planes)
        top, likeliest = logits.max(1, keepdim=True)
        percent = 100 / (logits - top).exp().sum(1, keepdim=True)
        return torch.cat([likeliest.to(torch.uint8), percent.to(torch.uint8)], 1)


def to_onnx(network: nn.Module) -> bytes:
    free = {0: "count", 2: "height", 3: "width"} if isinstance(network, Cover) else {0: "count"}
    file = io.BytesIO()
    torch.onnx.export(
        (_Likeliest(network) if isinstance(network, Cover) else network).eval(),
        (torch.zeros(network.example),),
        file,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": free, "output": {0: "count"}},
        opset_version=17,
        dynamo=False,
    )
    return file.getvalue()
