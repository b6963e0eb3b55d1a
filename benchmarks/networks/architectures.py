"""Four ImageNet classifiers as PyTorch modules, each from its paper's table of layers.

A function has the name of its network. Padding is symmetric throughout, as is usual in PyTorch.
"""

from collections.abc import Callable
from typing import Any

from torch import nn

CLASSES = 1000

Activation = Callable[[], Any]


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, body: Any, shortcut: Any = None) -> None:
        super().__init__()
        self.body = body
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)


class SqueezeExcite(nn.Module):  # type: ignore[misc]
    """Scales each channel by a gate computed from the means of all channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = (channels // 4 + 7) // 8 * 8
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, squeezed, 1),
            nn.ReLU(),
            nn.Conv2d(squeezed, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x: Any) -> Any:
        return x * self.gate(x)


def conv(
    src: int,
    dst: int,
    window: int,
    stride: int = 1,
    activation: Activation = nn.Identity,
    groups: int = 1,
) -> Any:
    """A convolution from `src` to `dst` channels, its batch norm and its activation."""
    return nn.Sequential(
        nn.Conv2d(src, dst, window, stride, window // 2, groups=groups, bias=False),
        nn.BatchNorm2d(dst),
        activation(),
    )


def inverted_residual(
    src: int,
    wide: int,
    dst: int,
    window: int,
    stride: int,
    activation: Activation = nn.ReLU6,
    excite: bool = False,
) -> Any:
    body = nn.Sequential(
        conv(src, wide, 1, 1, activation) if wide != src else nn.Identity(),
        conv(wide, wide, window, stride, activation, groups=wide),
        SqueezeExcite(wide) if excite else nn.Identity(),
        conv(wide, dst, 1),
    )
    return Residual(body) if src == dst and stride == 1 else body


def pooled() -> Any:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def resnet18() -> Any:
    layers = [conv(3, 64, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1)]
    src = 64
    for dst in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = dst // src
        body = nn.Sequential(conv(src, dst, 3, stride, nn.ReLU), conv(dst, dst, 3))
        layers += [Residual(body, conv(src, dst, 1, stride) if stride > 1 else None), nn.ReLU()]
        src = dst
    return nn.Sequential(*layers, pooled(), nn.Linear(src, CLASSES))


def staged(*stages: tuple[int, int, int, int, int]) -> Any:
    """A stage is (expansion, channels, blocks, window, the first block's stride)."""
    src = 32
    layers = [conv(3, src, 3, 2, nn.ReLU6)]
    for expansion, dst, blocks, window, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            layers.append(inverted_residual(src, expansion * src, dst, window, stride))
            src = dst
    layers.append(conv(src, 1280, 1, 1, nn.ReLU6))
    return nn.Sequential(*layers, pooled(), nn.Dropout(0.2), nn.Linear(1280, CLASSES))


def mobilenet_v2() -> Any:
    return staged(
        (1, 16, 1, 3, 1),
        (6, 24, 2, 3, 2),
        (6, 32, 3, 3, 2),
        (6, 64, 4, 3, 2),
        (6, 96, 3, 3, 1),
        (6, 160, 3, 3, 2),
        (6, 320, 1, 3, 1),
    )


def efficientnet_lite0() -> Any:
    """EfficientNet-B0 with ReLU6 for swish, and no squeeze-and-excitation."""
    return staged(
        (1, 16, 1, 3, 1),
        (6, 24, 2, 3, 2),
        (6, 40, 2, 5, 2),
        (6, 80, 3, 3, 2),
        (6, 112, 3, 5, 1),
        (6, 192, 4, 5, 2),
        (6, 320, 1, 3, 1),
    )


def mobilenet_v3() -> Any:
    """The large one."""
    relu, swish = nn.ReLU, nn.Hardswish
    return nn.Sequential(
        conv(3, 16, 3, 2, swish),
        inverted_residual(16, 16, 16, 3, 1, relu),
        inverted_residual(16, 64, 24, 3, 2, relu),
        inverted_residual(24, 72, 24, 3, 1, relu),
        inverted_residual(24, 72, 40, 5, 2, relu, excite=True),
        inverted_residual(40, 120, 40, 5, 1, relu, excite=True),
        inverted_residual(40, 120, 40, 5, 1, relu, excite=True),
        inverted_residual(40, 240, 80, 3, 2, swish),
        inverted_residual(80, 200, 80, 3, 1, swish),
        inverted_residual(80, 184, 80, 3, 1, swish),
        inverted_residual(80, 184, 80, 3, 1, swish),
        inverted_residual(80, 480, 112, 3, 1, swish, excite=True),
        inverted_residual(112, 672, 112, 3, 1, swish, excite=True),
        inverted_residual(112, 672, 160, 5, 2, swish, excite=True),
        inverted_residual(160, 960, 160, 5, 1, swish, excite=True),
        inverted_residual(160, 960, 160, 5, 1, swish, excite=True),
        conv(160, 960, 1, 1, swish),
        pooled(),
        nn.Linear(960, 1280),
        swish(),
        nn.Dropout(0.2),
        nn.Linear(1280, CLASSES),
    )
