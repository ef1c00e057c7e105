"""The peers by name. Each imports its own libraries when it is made."""

from collections.abc import Callable
from functools import partial

from benchmarks.harness.method import Method
from benchmarks.harness.sets import DataSet
from benchmarks.peers import classifiers
from benchmarks.peers.rims import RimsAndWatershed
from benchmarks.peers.volume_forest import VolumeForest

Peers = dict[str, Callable[..., Method]]


def _unet(data: DataSet, **options: int) -> Method:
    from benchmarks.peers.unet import FineTunedUNet

    return FineTunedUNet(data, **options)


PIXEL_PEERS: Peers = {
    "forest": classifiers.forest,
    "vgg": classifiers.vgg,
    "dino": classifiers.dino,
    "probe": classifiers.probe,
    "tuned": classifiers.tuned,
    "unet": _unet,
}
OBJECT_PEERS: Peers = {name: partial(RimsAndWatershed, peer=PIXEL_PEERS[name]) for name in ("forest", "unet")}
VOLUME_PEERS: Peers = {"forest": VolumeForest, "flat-forest": partial(VolumeForest, flat=True)}
