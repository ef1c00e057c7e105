"""The name that the benchmarks still import."""

from labelfield.models.mixture.features.paper import PaperSettings

features_of = PaperSettings().planes
