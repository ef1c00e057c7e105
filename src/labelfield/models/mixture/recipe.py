"""Everything that sets one mixture apart from another. A preset is one of these."""

from dataclasses import dataclass

from labelfield.learning.mlp import MlpSettings
from labelfield.models.mixture.crf_learning import CrfSettings
from labelfield.models.mixture.grid import GridSettings
from labelfield.models.mixture.scene import DescriberSettings


@dataclass(frozen=True)
class Recipe:
    describer: DescriberSettings = GridSettings()
    classifier: MlpSettings = MlpSettings(hidden=32, steps=400, rate=0.006, decay=0.01)
    balance: float = 0.35
    """A class's pixels weigh its share to the power of minus this, so that rare classes survive."""
    contexts: tuple[int, ...] = (1, 2, 4)
    """The numbers of contexts to choose from by validation."""
    classifier_per_context: bool = False
    gate: MlpSettings = MlpSettings(hidden=25, steps=60, batch=32, decay=0.01)
    gate_reads_scores: bool = False
    """Whether the gate sees, beside the image's summary, the class shares that the classifiers find in it."""
    crf: CrfSettings | None = CrfSettings()
    """None labels each superpixel by its classifier alone."""
    correction: MlpSettings = MlpSettings(hidden=32, steps=500, rate=0.006, decay=0.003)
    """Of the MLP that places boundaries between pixels."""
    mirror: bool = True
    """Whether a small training set is also learned from in mirror image."""
    folds: int = 4
    """With one fold nothing is held out: the CRF keeps its starting weights, and there is no estimate."""
    rgb_bands: tuple[int, ...] | None = None
