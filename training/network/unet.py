"""The network: a three-level U-Net that does no work at full resolution."""

from torch import Tensor, nn
from torch.nn import functional

FINE, MIDDLE, COARSE, HEAD = 16, 48, 64, 32  # channels
ZERO, UNIT = 96, 156  # The first layer sees (level - ZERO) / UNIT.


def _layer(inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> nn.Sequential:
    padding = size // 2 if size % 2 else 0
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _linear(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1))


class UNet(nn.Module):
    """Input levels in; out, the logits of being inside a nucleus and of the depth in it."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, FINE, size=4, stride=2))
        self.middle = nn.Sequential(_layer(FINE, MIDDLE, stride=2), _layer(MIDDLE, MIDDLE))
        self.coarse = nn.Sequential(
            _layer(MIDDLE, COARSE, stride=2),
            *(_layer(COARSE, COARSE) for _ in range(3)),
            _linear(COARSE, MIDDLE),
        )
        self.middle_up = nn.Sequential(_layer(MIDDLE, MIDDLE), _linear(MIDDLE, FINE))
        self.head = nn.Sequential(_layer(FINE, HEAD), _linear(HEAD, 8))

    def forward(self, levels: Tensor) -> Tensor:
        fine = self.fine(functional.pad((levels - ZERO) / UNIT, (1, 1, 1, 1), "replicate"))
        return self.decode(fine, self.middle(fine))

    def decode(self, fine: Tensor, middle: Tensor) -> Tensor:
        middle = middle + functional.interpolate(self.coarse(middle), scale_factor=2.0)
        fine = fine + functional.interpolate(self.middle_up(middle), scale_factor=2.0)
        return functional.pixel_shuffle(self.head(fine), 2)
