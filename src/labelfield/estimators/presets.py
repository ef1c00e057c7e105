"""Named recipes for the mixture of CRFs."""

from labelfield.learning.likelihood import likelihood
from labelfield.learning.mlp import MlpSettings
from labelfield.models.mixture.crf_learning import CrfSettings
from labelfield.models.mixture.paper import PaperSettings
from labelfield.models.mixture.recipe import Recipe

PRESETS: dict[str | None, Recipe] = {
    None: Recipe(),
    "he2006": Recipe(
        describer=PaperSettings(),
        classifier=MlpSettings(hidden=30, steps=400, rate=0.01, decay=0.01, noise=0.7),
        balance=0,
        contexts=(2, 4),
        classifier_per_context=True,
        gate=MlpSettings(hidden=25, steps=150, batch=32, rate=0.005, decay=0.1, noise=1),
        crf=CrfSettings(
            "belief_propagation", likelihood, exponents=(1, 2), steps=150, rates=(0.5, 0.5, 0, 0.5)
        ),
    ),
}
