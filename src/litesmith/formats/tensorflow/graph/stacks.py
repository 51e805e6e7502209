"""The Python stack that made each node, from a model's debug information."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from litesmith.diagnostics.locations import Frame, NodeLocation, Position
from litesmith.formats.tensorflow.storage import schema

_FRAMEWORK = (
    r"(^|/)(tensorflow(_core|_estimator)?/(python|core|lite|_api)|(tf_)?keras/src)/"
    r"|-packages/(tensorflow\w*|(tf_)?keras|absl|optree|_?pytest|pluggy|IPython|ipykernel)/"
    r"|/[Ll]ib(64)?/(python[\d.]+/)?(?!(site|dist)-packages/)(\w+/)?(runpy|contextlib|threading)\.py"
    r"|__autograph_generated|^<frozen |^embedded$|/litesmith/(api|cli|compat|formats)/"
)
_LIBRARY = r"/(site|dist)-packages/|/lib(64)?/python[\d.]+/"


class Stacks:
    def __init__(self, graph_def: Any, debug_file: Path | None) -> None:
        self._graph_def = graph_def
        self._debug_file = debug_file

    @cached_property
    def _info(self) -> Any:
        try:
            if self._debug_file and self._debug_file.is_file():
                return schema.GraphDebugInfo.FromString(self._debug_file.read_bytes())
        except (DecodeError, OSError):
            pass  # an error about the model matters more than one about its debug file
        return self._graph_def.debug_info

    def find(self, node: NodeLocation) -> list[Frame]:
        """Return the frames in the user's own code, innermost first, or else in a library's."""
        files = self._info.files
        frames = [
            Frame(raw.func, Position(files[raw.file_index], max(raw.line, 0), max(raw.col, 0)))
            for raw in self._raw_frames(f"{node.name}@{node.function}", node.name)
            if 0 <= raw.file_index < len(files)
        ]
        outside = [frame for frame in frames if not _lies_in(_FRAMEWORK, frame)]
        return [frame for frame in outside if not _lies_in(_LIBRARY, frame)] or outside

    def _raw_frames(self, key: str, bare_key: str) -> list[Any]:
        info = self._info
        if key.endswith("@") and key not in info.traces and key not in info.name_to_trace_id:
            key = bare_key
        if key in info.name_to_trace_id:  # the newer layout, which has the outermost frame first
            trace = info.traces_by_id[info.name_to_trace_id[key]]
            return [*trace.file_line_cols, *(info.frames_by_id[id] for id in trace.frame_id)][::-1]
        return list(info.traces[key].file_line_cols) if key in info.traces else []


def _lies_in(pattern: str, frame: Frame) -> bool:
    return bool(frame.position and re.search(pattern, frame.position.file.replace("\\", "/")))
