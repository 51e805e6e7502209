"""Kernels that call subgraphs or keep state, and the one for custom operators.

Their options and operands are subgraph indices and handles, which only a whole program has. So
`litesmith.program` makes their calls, and these records have no `write`.
"""

from __future__ import annotations

from litesmith import ops
from litesmith.kernels.kernel import Kernel, Reads

KERNELS = [
    Kernel(
        "IF",
        ops.If,
        options_table="If",
        reads=Reads.NOTHING,
        releases="1.15",
        is_sized_by_data=True,
    ),
    Kernel(
        "WHILE",
        ops.While,
        options_table="While",
        reads=Reads.NOTHING,
        releases="1.15",
        is_sized_by_data=True,
    ),
    Kernel("CALL_ONCE", options_table="CallOnce", releases="2.5"),
    Kernel("VAR_HANDLE", options_table="VarHandle", releases="2.6"),
    Kernel("READ_VARIABLE", ops.ReadVariable, reads=Reads.NOTHING, releases="2.6"),
    Kernel("ASSIGN_VARIABLE", releases="2.6"),
    Kernel("HASHTABLE", options_table="Hashtable", releases="2.5"),
    Kernel(
        "HASHTABLE_FIND",
        ops.KeyIndex,
        reads=Reads.NOTHING,
        dtypes=frozenset({"string"}),
        releases="2.5",
    ),
    Kernel("HASHTABLE_IMPORT", releases="2.5"),
    Kernel("CUSTOM"),
]
