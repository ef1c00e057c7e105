"""The tokens and the U-Net of a network that labels alone, by default and with `fast`."""

from dataclasses import dataclass, replace

from labelfield.features.tokens import Tokens
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings

_WINDOW, _MOST_UNCUT = 16, 400
"""Attention runs in windows of this many tokens a side. In smaller ones, the margins cost what is saved."""


@dataclass(frozen=True)
class AloneSettings:
    network: NetworkSettings
    pitch: float
    """The fewest pixels from one token to the next."""
    layers: int
    """How many of the backbone's twelve are run."""
    widths: tuple[int, ...]
    """The components kept of every third layer."""
    most_loss: float
    """Of a draft classifier's held-out mean IoU, against the mixture's tokens."""

    def cheapened(self, full: Tokens) -> Tokens:
        """The mixture's tokens, further apart and, unless the backbone is an ONNX file, shallower."""
        cheap, backbone = (
            replace(full, pitch=max(full.pitch, self.pitch)),
            full.backbone.shallower(self.layers),
        )
        if backbone is full.backbone:
            return cheap
        return replace(
            cheap, backbone=backbone, widths=self.widths, tile_side=_WINDOW, most_tokens=_MOST_UNCUT
        )


USUAL = AloneSettings(
    NetworkSettings(
        widths=((32,), (48,), (64, 64), (64,)), block=2, steps=(200, 1400), rate=0.015, decay=0.3
    ),
    pitch=21.5,
    layers=9,
    widths=(32, 64, 96),
    most_loss=0.05,
)
FAST = AloneSettings(
    NetworkSettings(widths=((32,), (32,), (48, 48), (48,)), block=2, steps=(150, 850), rate=0.015, decay=0.3),
    pitch=30,
    layers=6,
    widths=(48, 96),
    most_loss=0.08,
)
