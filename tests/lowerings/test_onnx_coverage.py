"""No lowering of an ONNX operator, for any opset, goes without a case."""

import runpy
from pathlib import Path

from litesmith.formats.onnx.lowerings import LOWERINGS
from litesmith.formats.onnx.lowerings.registry import lowering_for

OPSETS = range(1, 100)  # far past the newest, so that a new opset needs no change here


def operators_with_cases():
    """Each operator, with its opset, in the tables of cases that the tests are run over."""
    for path in Path(__file__).parent.glob("test_onnx_*.py"):
        tables = runpy.run_path(str(path))
        for case in tables.get("NODES", []):
            op, *_, attributes = case.values
            yield op, attributes.get("opset", 20)
        for op, _, attributes, _ in tables.get("BEFORE_OPSET_7", []):
            yield op, attributes.get("opset", 6)
        for case in (*tables.get("GRAPHS", []), *tables.get("RANDOM_GRAPHS", [])):
            for node in case.model().graph.node:
                yield node.op_type, case.opset


def test_every_lowering_has_a_case():
    # Each lowering is named by the first opset that uses it.
    lowerings = {
        (op, lowering_for(op, opset)): f"{op} from opset {opset}"
        for op in LOWERINGS
        for opset in reversed(OPSETS)
    }
    exercised = {(op, lowering_for(op, opset)) for op, opset in operators_with_cases()}
    assert [name for key, name in lowerings.items() if key not in exercised] == []
