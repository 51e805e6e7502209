"""GraphDef to GraphDef. Passes edit TensorFlow's own messages, so unknown fields survive."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from litesmith.diagnostics.errors import UsageError, unknown_name
from litesmith.formats.tensorflow.transforms import (
    annotating,
    batch_norm,
    folding,
    freezing,
    identities,
    inlining,
    naming,
    pruning,
)


class Transform(NamedTuple):
    run: Callable[..., None]
    options: Mapping[str, str] = {}  # each key, with an example of its value

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").partition("\n")[0]


def _nothing(_: object) -> None:
    """Read and write."""


TRANSFORMS = {
    "freeze": Transform(freezing.freeze),
    "inline": Transform(inlining.inline),
    "prune": Transform(pruning.prune),
    "strip-identity": Transform(identities.strip_identity),
    "fold-constants": Transform(folding.fold_constants),
    "fold-batch-norm": Transform(batch_norm.fold_batch_norm),
    "cse": Transform(folding.share_equal_nodes),
    "name-signature": Transform(naming.name_signature),
    "drop-output-shapes": Transform(annotating.drop_output_shapes, {"skip": "OpType,OpType"}),
    "infer-shapes": Transform(annotating.infer_shapes),
    "mark-dynamic": Transform(annotating.mark_dynamic),
    "strip-default-attrs": Transform(annotating.strip_default_attributes),
    "add-default-attrs": Transform(annotating.add_default_attributes),
    "strip-devices": Transform(annotating.strip_devices),
    "toposort": Transform(naming.sort_nodes),
    "compress-names": Transform(naming.compress_names),
    "none": Transform(_nothing),
}
INFERENCE_PIPELINE = (
    *("freeze", "inline", "prune", "strip-identity", "fold-constants", "fold-batch-norm", "cse"),
    *("prune", "name-signature"),
)


def parse_passes(texts: Sequence[str]) -> list[tuple[str, dict[str, str]]]:
    """Return the name and the options of each pass. Each text is NAME[:KEY=VALUE]..."""
    passes = []
    for text in texts:
        name, *settings = (part.strip() for part in text.split(":"))
        if name not in TRANSFORMS:
            refusal = unknown_name("pass", name, TRANSFORMS)
            close = refusal.hint + " " if refusal.hint.endswith("?") else ""
            raise UsageError(f"{refusal.message}: {close}`litesmith passes` lists them")
        known = TRANSFORMS[name].options
        options = {}
        for key, equals, value in (setting.partition("=") for setting in settings):
            if not equals or key.strip() not in known or key.strip() in options:
                allowed = ", ".join(f"{k}={example}" for k, example in known.items()) or "none"
                raise UsageError(f"'{text}' has a wrong option; {name} takes: {allowed}")
            options[key.strip()] = value
        passes.append((name, options))
    return passes
