"""Bring the JSON of an older model file up to the current version.

The numbers here are those that the older code held as constants. They must never follow today's defaults.
"""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]


def _record(tag: str, /, **fields: Any) -> Record:
    return {"type": tag, "fields": fields}


_ADDED_IN_3: dict[str, Record] = {"unet": {"block": 1}}
"""For each tag, the fields that version 2 lacks, with the values under which a model works as it did."""

_TAGS = {
    "pixel_model": "mixture",
    "grid_describer": "grid_extractor",
    "paper_describer": "paper_extractor",
    "local": "unary",
    "boundary_attraction": "boundary_potts",
    "kernel_attraction": "kernel_potts",
    "pixel_stage": "blend_decoder",
}
_KEYS = {
    "mixture": {
        "describer": "extractor",
        "local": "unary",
        "pixel_stage": "decoder",
        "sharpness": "inverse_temperature",
    },
    "unary": {"shares": "frequencies"},
    "crf": {"log_shares": "log_frequencies", "attractions": "potts_terms"},
    "estimate": {"local": "unary", "structured": "final"},
}
_NEIGHBOURS = [(0, 1), (1, 0), (1, 1), (1, -1)]
_RINGS = [(3, 0), (1, 2), (1, -2), (0, 5), (4, 3), (4, -3), (10, 0), (5, 9), (5, -9)]
_RINGS += [(0, 19), (17, 10), (17, -10)]
_GRID_DESIGN = _record(
    "grid_design",
    working_size=6,
    pyramid_levels=5,
    slic_blur=0.6,
    slic_compactness=0.3,
    slic_rounds=3,
    energy_floor=0.02,
    context_width=32,
    context_blur=2,
    edge_offsets=[_NEIGHBOURS, _RINGS],
    edge_token_width=24,
    edge_token_scale=6,
    edge_texture_columns=[0, 1, 4, 5, 6, 7, 10, 11, 30, 31, 32, 33, 34, 35, 40, 41],
    edge_texture_scale=4,
    summary_step=7,
)
_PAPER_SETTINGS: Record = {
    "cuts": _record(
        "normalised_cuts", atoms_per_superpixel=6, smallest=6, contrast=0.03, least_affinity=0.003
    ),
    "filter_scales": [0.7, 1.7, 4.0],
    "surround": 2.0,
    "disc_radii": [2, 5],
    "boundary_range": [0.1, 0.9],
    "gate_reads_all_features": False,
}
_ADDED_IN_2: dict[str, Record] = {
    "scaling": {"relative": False, "brightness": None, "limits": [-1, 4]},
    "mixture": {
        "depth": None,
        "min_object_sizes": None,
        "spacing": None,
        "fills_gaps": False,
        "novelty": None,
        "strokes": None,
    },
    "backbone": {"graph": _record("dinov2_graph", version=2, taps=[0.25, 0.5, 0.75, 1.0], weight_levels=64)},
    "tokens": {
        "widths": [48, 64, 128, 128],
        "input_pitch": 14,
        "most_tokens": 1100,
        "tile_side": 28,
        "tile_margin": 1,
        "fades": False,
    },
    "estimate": {"worst_images": []},
    "grid_extractor": {"design": _GRID_DESIGN},
    "unary": {"least_gate": 0.02, "score_floor": 1e-3},
    "crf": {"mean_field_steps": 5, "propagation_sweeps": 30, "propagation_tolerance": 1e-4},
    "kernel_potts": {"exponent_range": [-20, 3]},
    "blend_decoder": {"place_decay": 0.5, "colour_decay": 2, "floor": 1e-3, "speck_classes": []},
    "quadtree_model": {"prior_odds": [0.1, 0.002], "tag_threshold": 0.5, "pooling_side": 64},
    "quadtree_field": {"least_probability": 1e-4},
    "token_cells": {"side": 16, "least_pixels": 224},
    "filter_cells": {"side": 16, "cell_pixels": 16, "pyramid_levels": 5, "energy_floor": 0.02},
    "cell_scorer": {"most_log_odds": 8},
    "fisher_scorer": {
        "sift": _record("sift", scales=5, scale_step=2**0.5, stride=2, clip=0.2, flat=0.05),
        "area": 384 * 288,
        "widest": 3,
    },
}


def migrate(model: Record, version: int) -> Record:
    """A tree of records of format `version`, as the current one has it. A user's own records are kept."""
    for step in (_to_version_2, _to_version_3)[version - 1 :]:
        model = _rewrite(model, step)
    return model


def _rewrite(value: Any, step: Callable[[str, Record], Record]) -> Any:
    """Replace each record by what `step` makes of its tag and fields, from the leaves up."""
    if isinstance(value, list):
        return [_rewrite(item, step) for item in value]
    if not isinstance(value, dict) or "array" in value:
        return value
    return step(value["type"], {key: _rewrite(item, step) for key, item in value["fields"].items()})


def _to_version_3(tag: str, fields: Record) -> Record:
    return _record(tag, **fields, **_ADDED_IN_3.get(tag, {}))


def _to_version_2(tag: str, fields: Record) -> Record:
    tag = _TAGS.get(tag, tag)
    fields = {_KEYS.get(tag, {}).get(key, key): item for key, item in fields.items()}
    if tag == "scaling":
        del fields["peaks"]
    elif tag == "unary":
        fields["gate_score_repeats"] = 3 * fields.pop("gate_reads_scores")
    elif tag == "paper_extractor":
        fields["settings"] = _record(
            "paper_settings", superpixels=fields.pop("superpixels"), **_PAPER_SETTINGS
        )
    elif tag == "mixture":
        is_grid = fields["extractor"]["type"] == "grid_extractor"
        margin = min(round(12 * fields["extractor"]["fields"]["size"]), 256) if is_grid else 32
        fields["tile_margin"] = min(margin, fields["tile_side"] // 8)
        if not (is_grid and fields["decoder"]):
            fields["decoder"] = _record("superpixel_decoder")
    return _record(tag, **fields, **_ADDED_IN_2.get(tag, {}))
