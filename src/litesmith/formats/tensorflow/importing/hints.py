"""What to tell the user about a node that does not convert."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.problems import ErrorCode
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.scopes import control_op
from litesmith.ir import Constant, Value


def unsupported(node: Node) -> Refusal:
    if control_op(node):
        code = ErrorCode.ERROR_UNSUPPORTED_CONTROL_FLOW_V1
        return Refusal("it is part of no whole loop or conditional", code=code)
    if op_def_of(node.op) is None:
        message = "this operator is unknown; a custom one needs --allow-custom-ops or a --plugin"
        return Refusal(message, code=ErrorCode.ERROR_NEEDS_CUSTOM_OPS)
    return Refusal("this operator is not supported", code=ErrorCode.ERROR_NEEDS_FLEX_OPS)


class Cuts:
    """Suggests flags that convert the model up to a node, or from it."""

    def __init__(
        self, nodes: Iterable[Node], inputs: Collection[Output], values: Mapping[Output, Value]
    ) -> None:
        self._name_counts = Counter(node.name for node in nodes)
        self._inputs = {values[output] for output in inputs if output in values}
        self._values = values

    def around(self, node: Node) -> str:
        while node.caller and node.caller.region_depth:
            node = node.caller.node  # a loop or a conditional cannot be cut open
        before = [output for output in dict.fromkeys(node.inputs) if self._is_computed(output)]
        if before:
            outputs = self._flag_value(before)
            return f"replace it in the model, or stop just before it: --outputs {outputs}"
        inputs = self._flag_value([(node, 0)])
        return f"replace it in the model, or start after it: --inputs {inputs}"

    def _is_computed(self, output: Output) -> bool:
        value = self._values.get(output)
        return not isinstance(value, Constant) and value not in self._inputs

    def _flag_value(self, outputs: list[Output]) -> str:
        import shlex

        names = []
        for node, index in outputs:
            name = node.name if self._name_counts[node.name] <= 1 else node.path
            names.append(f"{name}:{index}" if index else name)
        return shlex.quote(",".join(names))
