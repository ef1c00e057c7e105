"""Named settings for the mixture of CRFs."""

from dataclasses import replace

from labelfield.learning.likelihood import contrastive_divergence, likelihood, pseudo_likelihood
from labelfield.learning.marginal_loss import marginal_loss
from labelfield.learning.mlp import MlpSettings
from labelfield.models.mixture.crf.fitting import CrfSettings
from labelfield.models.mixture.crf.model import Objective
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings
from labelfield.models.mixture.features.paper import PaperSettings
from labelfield.models.mixture.light import LightSettings
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.unary.fitting import UnarySettings

LIGHT = LightSettings(
    pitch=21.5,
    layers=9,
    widths=(32, 64, 96),
    size=8,
    network=NetworkSettings(
        base=SuperpixelDecoder(),
        widths=((32,), (48,), (64, 64), (64,)),
        block=2,
        steps=(200, 1200),
        members=1,
        weights=(0, 0.5),
        handicap=(0.12, 0.35),
        rate=0.015,
        decay=0.3,
    ),
    most_loss=0.055,
)

LIGHT_FAST = LightSettings(
    pitch=30,
    layers=6,
    widths=(48, 96),
    size=16,
    network=replace(
        LIGHT.network, widths=((32,), (32,), (48, 48), (48,)), steps=(150, 800), weights=(0, 2 / 3)
    ),
    most_loss=0.085,
)

HE_2006 = MixtureSettings(
    extractor=PaperSettings(),
    unary=UnarySettings(
        classifier=MlpSettings(hidden=30, steps=400, rate=0.01, decay=0.01, noise=0.7),
        contexts=(4, 2, 1),
        classifier_per_context=True,
        gate=MlpSettings(hidden=25, steps=150, batch=32, rate=0.005, decay=0.1, noise=1),
        gate_score_repeats=3,
    ),
    # Under a weak prior, the images that the gate misplaces teach the CRFs to ignore their contexts.
    crf=CrfSettings(
        "belief_propagation",
        likelihood,
        exponents=(1, 2),
        steps=60,
        batch=2,
        rate=0.03,
        rates=(1, 1, 0, 1),
        prior=1,
    ),
    decoder=SuperpixelDecoder(),
    balance=0,
    changes=(),
)

HE_2006_PAPER_GATE = replace(
    HE_2006,
    extractor=PaperSettings(gate_reads_all_features=True),
    unary=replace(HE_2006.unary, gate_score_repeats=0),
)

PRESETS = {None: MixtureSettings(), "he2006": HE_2006, "he2006-paper-gate": HE_2006_PAPER_GATE}

OBJECTIVES: dict[str, Objective] = {
    "likelihood": likelihood,
    "pseudo_likelihood": pseudo_likelihood,
    "contrastive_divergence": contrastive_divergence,
    "marginal": marginal_loss,
}
INFERENCE = {"likelihood": "belief_propagation", "marginal": "mean_field"}
"""The inference that an objective runs, which prediction must run too. The other objectives run none."""
