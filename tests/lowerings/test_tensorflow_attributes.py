"""Every attribute of a TensorFlow operator is read or declared harmless."""

import numpy as np
import pytest
from support import graphs

from litesmith.formats.lowering_table import parameters_of
from litesmith.formats.tensorflow.graph.nodes import GraphContext, Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.stacks import Stacks
from litesmith.formats.tensorflow.lowerings import LOWERINGS, lower_node
from litesmith.formats.tensorflow.lowerings.harmless import harmless_attributes
from litesmith.formats.tensorflow.lowerings.registry import keyword_readers
from litesmith.formats.tensorflow.storage.schema import GraphDef, NodeDef


@pytest.mark.parametrize("op", sorted(LOWERINGS))
def test_every_attribute_is_accounted_for(op):
    defined = set(op_def_of(op).fields)
    read = set(keyword_readers(LOWERINGS[op], op))
    harmless = harmless_attributes(op)
    assert defined - read - harmless == set()
    assert harmless <= defined
    assert set(parameters_of(LOWERINGS[op]).required) <= defined


def test_a_default_comes_from_the_definition_and_a_stray_attribute_is_ignored():
    proto = NodeDef(op="LeakyRelu")
    proto.attr["stray"].i = 1
    proto.attr["_class"].s = b"loc:@x"
    node = Node(proto, GraphContext(Stacks(GraphDef(), None)))
    graph = graphs.build(lambda x: lower_node(node, x), (2,))
    [result] = graphs.evaluate(graph, [np.float32([-10, 3])])
    np.testing.assert_allclose(result, [-2, 3])
