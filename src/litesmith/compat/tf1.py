"""TensorFlow 1's way of asking for quantization."""

from __future__ import annotations

from collections.abc import Mapping

from litesmith.diagnostics.errors import UsageError
from litesmith.options.recipe import Recipe


def recipe_for(
    inference_type: str,
    input_type: str | None,
    statistics: Mapping[str, tuple[float, float]],
    default_range: tuple[float, float] | None,
    weights_mode: str,
) -> Recipe:
    """An input's real value is (level - mean) / deviation."""
    input_type = input_type or inference_type
    is_integer = inference_type != "float32"
    for is_wrong, message in (
        (weights_mode and is_integer, "post-training quantization needs the inference type FLOAT"),
        (input_type != "float32" and not statistics, "integer inputs need means and deviations"),
        (input_type == "float32" and statistics, "means and deviations are for integer inputs"),
        (default_range and not is_integer, "default ranges are for an integer inference type"),
        (default_range and not default_range[0] < default_range[1], "the default range is empty"),
        (not all(std > 0 for _, std in statistics.values()), "a deviation must be positive"),
        (weights_mode and statistics, "post-training quantization keeps float inputs"),
    ):
        if is_wrong:
            raise UsageError(f"{message}: change or leave out one of them")
    return Recipe(
        weights_mode,
        input_type,
        inference_type,
        is_integer_only=is_integer,
        input_statistics=statistics,
        default_range=default_range,
        quantizes_variables=not is_integer,  # TensorFlow's integer models keep float variables
    )
