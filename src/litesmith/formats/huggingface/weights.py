"""Finds each part of the decoder among a folder's tensors, and outlines it under its name."""

from __future__ import annotations

from pathlib import Path

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.locations import NodeLocation, node_at
from litesmith.formats.huggingface.families import TENSORS
from litesmith.formats.huggingface.safetensors import Entry, entries_in
from litesmith.formats.huggingface.settings import OTHER_ROUTE, Settings
from litesmith.ir import Builder, Constant, Value
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.nn.decoder import Architecture

_HINT = "check that config.json and the weights are of the same model, and download what is missing"
_ATTENTION = ("query", "key", "value", "output")
_FEED_FORWARD = ("gate", "up", "down")
# In a model that reads images too, how the text part's names start, and what stands for that.
_TEXT_PREFIXES = {"language_model.": "", "model.language_model.": "model.", "lm_head.": "lm_head."}


class FolderWeights:
    """A tensor gives the same constant to every signature."""

    def __init__(self, folder: Path, settings: Settings, architecture: Architecture) -> None:
        self._folder = folder
        self._settings = settings
        self._names = {**TENSORS, **settings.family.tensors}
        self._entries = entries_in(folder)
        if settings.is_text_part:
            self._entries = _text_part(self._entries)
        self._biases = set(settings.family.biases)
        self._biases.update(_ATTENTION if settings.values.get("attention_bias") else ())
        self._biases.update(_FEED_FORWARD if settings.values.get("mlp_bias") else ())
        key_rows = architecture.key_heads * architecture.head_size
        self._fusable_rows = {
            "query": architecture.heads * architecture.head_size,
            "key": key_rows,
            "value": key_rows,
            "gate": architecture.inner_width,
            "up": architecture.inner_width,
        }
        self._values: dict[tuple[str, int], Value] = {}
        self._locations: dict[tuple[str, int | None], NodeLocation] = {}
        self.outline: dict[str, SourceNode] = {}

    def enter(self, role: str, layer: int | None) -> None:
        if (role, layer) not in self._locations:
            name = self._names[role].format(layer)
            name = f"{name}.{role}" if len(self._sharers(role)) > 1 else name
            location = self._locations[role, layer] = node_at(name, role)
            self.outline[name] = SourceNode(name, role, "operator", MAIN, location)
        Builder.current().location = self._locations[role, layer]

    def dense(
        self, role: str, layer: int | None, shape: tuple[int, int]
    ) -> tuple[Value, Value | None]:
        self.enter(role, layer)
        is_tied = role == "logits" and self._settings.values["tie_word_embeddings"]
        name = self._names["embedding" if is_tied else role].format(layer)
        sharers = self._sharers(role)
        rows = [self._fusable_rows.get(each, shape[0]) for each in sharers]
        start = sum(rows[: sharers.index(role)])
        matrix = self._rows(f"{name}.weight", (sum(rows), shape[1]), start, shape[0])
        has_bias = role in self._biases
        return matrix, self._rows(
            f"{name}.bias", (sum(rows),), start, shape[0]
        ) if has_bias else None

    def gain(self, role: str, layer: int | None, size: int) -> Value:
        self.enter(role, layer)
        gain = self._rows(f"{self._names[role].format(layer)}.weight", (size,), 0, size)
        offset = self._settings.family.norm_offset
        return gain + offset if offset else gain

    def check_all_used(self) -> None:
        """A tensor that nothing reads shows that the model is not what its settings say."""
        used = {name for name, _ in self._values}
        unused = [name for name in self._entries if name not in used and "rotary_emb" not in name]
        if self._settings.values["tie_word_embeddings"]:
            unused = [name for name in unused if not self._is_copy_of_embedding(name)]
        if unused:
            more = f" and {len(unused) - 1:,} more" if unused[1:] else ""
            family = self._settings.family_name
            message = (
                f"{self._folder} has the tensor '{unused[0]}'{more}, which this {family} lacks"
            )
            raise Refusal(message, f"check config.json, or {OTHER_ROUTE}")

    def _is_copy_of_embedding(self, name: str) -> bool:
        if name != f"{self._names['logits']}.weight":
            return False
        head = self._entries[name]
        table = self._entries[f"{self._names['embedding']}.weight"]
        if (head.dtype, head.shape) != (table.dtype, table.shape):
            return False
        count = head.shape[0]
        blocks = [(start, min(start + 4096, count)) for start in range(0, count, 4096)]
        return all((head.rows(*block) == table.rows(*block)).all() for block in blocks)

    def _sharers(self, role: str) -> list[str]:
        """The parts that lie in the same tensor as this one, in order."""
        if role not in self._fusable_rows:
            return [role]
        return [each for each in self._fusable_rows if self._names[each] == self._names[role]]

    def _rows(self, name: str, shape: tuple[int, ...], start: int, count: int) -> Value:
        if (name, start) not in self._values:
            require(name in self._entries, f"{self._folder} lacks the tensor '{name}'", _HINT)
            entry = self._entries[name]
            if entry.shape != shape:
                message = f"'{name}' has the shape {list(entry.shape)}, not {list(shape)}"
                raise Refusal(f"{message} as config.json says", _HINT)
            self._values[name, start] = self._outlined(name, entry.constant(start, start + count))
        return self._values[name, start]

    def _outlined(self, name: str, value: Constant) -> Value:
        node = SourceNode(name, "Parameter", "parameter", MAIN, node_at(name, ""))
        outputs = self.outline.setdefault(name, node).outputs
        outputs[len(outputs)] = value
        return value


def _text_part(entries: dict[str, Entry]) -> dict[str, Entry]:
    return {
        replacement + name.removeprefix(prefix): entry
        for name, entry in entries.items()
        for prefix, replacement in _TEXT_PREFIXES.items()
        if name.startswith(prefix)
    }
