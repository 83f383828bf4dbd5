"""The network: a small U-Net that gives features every 4 µm, and two heads that read them."""

from torch import Tensor, nn
from torch.nn import functional

FEATURES, MIDDLE, COARSE = 32, 48, 64  # channels at 4, 8 and 16 µm
HIDDEN = 32


def _layer(inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Encoder(nn.Module):
    """Input planes in, features out."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _layer(4, 16, size=4, stride=2),
            _layer(16, FEATURES, size=4, stride=2),
            _layer(FEATURES, FEATURES),
        )
        self.middle = nn.Sequential(_layer(FEATURES, MIDDLE, stride=2), _layer(MIDDLE, MIDDLE))
        self.coarse = nn.Sequential(
            _layer(MIDDLE, COARSE, stride=2),
            _layer(COARSE, COARSE),
            _layer(COARSE, COARSE),
            _layer(COARSE, MIDDLE, size=1),
        )
        self.middle_up = nn.Sequential(_layer(MIDDLE, MIDDLE), _layer(MIDDLE, FEATURES, size=1))
        self.fine_up = nn.Sequential(_layer(FEATURES, FEATURES))

    def forward(self, planes: Tensor) -> Tensor:
        fine = self.fine(planes)
        middle = self.middle(fine)
        middle = middle + functional.interpolate(self.coarse(middle), scale_factor=2.0)
        return self.fine_up(fine + functional.interpolate(self.middle_up(middle), scale_factor=2.0))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.cell = nn.Sequential(nn.Linear(FEATURES + 2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 3))
        self.region = nn.Linear(FEATURES, 1)
