"""Everything that sets one mixture apart from another. A preset is one of these."""

# ruff: noqa: RUF009  # The defaults are frozen.

from dataclasses import dataclass, replace

from labelfield.features.augmentation import Change
from labelfield.learning.mlp import MlpSettings
from labelfield.models.mixture.crf.fitting import CrfSettings
from labelfield.models.mixture.decoder.base import DecoderSettings
from labelfield.models.mixture.decoder.blend_fitting import BlendSettings
from labelfield.models.mixture.features.graph import ExtractorSettings
from labelfield.models.mixture.features.grid import GridSettings
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.models.mixture.unary.fitting import UnarySettings


@dataclass(frozen=True)
class MixtureSettings:
    extractor: ExtractorSettings = GridSettings()
    unary: UnarySettings = UnarySettings()
    crf: CrfSettings | None = CrfSettings()
    """None passes the classifiers' scores straight to the decoder."""
    decoder: DecoderSettings = BlendSettings()
    balance: float = 0.35
    """A class's pixels weigh its frequency to the power of minus this, so that rare classes survive."""
    changes: tuple[Change, ...] = ("mirror",)
    """What augmented copies of the training images may show. Validation drops any that does harm."""
    copy_superpixels: int = 4096
    """About how many each copy has."""
    least_harm: float = 0
    """A change is dropped only if that mends at least this share of what the drafts lack in mean IoU."""
    folds: int = 4
    """With one fold nothing is held out: the CRF keeps its starting weights, and there is no estimate."""
    rgb_bands: tuple[int, ...] | None = None

    def classifier_for(self, data: TrainingSet) -> MlpSettings:
        classifier = self.unary.classifier.for_classes(len(data.reader.class_weights))
        return replace(classifier, prescaled=data.reader.extractor.prescaled)
