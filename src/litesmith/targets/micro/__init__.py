"""LiteRT for microcontrollers: few kernels, few types, and every shape fixed beforehand."""

from litesmith.targets.micro import element_types, expansions, infinities, limits, ranks
from litesmith.targets.micro.scratch import scratch_sizes
from litesmith.targets.target import Target

TARGET = Target(
    "micro",
    "LiteRT Micro",
    rules=[*expansions.rules, *element_types.rules, *ranks.rules],
    optimizing_rules=expansions.optimizing_rules,
    final_rules=infinities.rules,
    # Older copies of the runtime, which firmware often keeps, take only four axes in these two.
    max_ranks=limits.MAX_RANKS | {"SLICE": 4, "SELECT_V2": 4},
    dtypes=limits.PLAIN_DTYPES,
    unsupported_reason=limits.unsupported_reason,
    is_static=True,
    reads_offsets=False,
    is_embedded=True,
    scratch_sizes=scratch_sizes,
    reuses_operands=False,
    narrow_weights=(),
    has_uint8_kernels=False,
    has_hybrid_kernels=False,
    slow_modes={},
    dequantizes_by_channel=False,
    rescales_in_relu6=False,
    float_only={
        "int8": "EXP LOG SPACE_TO_BATCH_ND SQRT",  # SPACE_TO_BATCH_ND ignores the zero point
        "int16x8": """BATCH_TO_SPACE_ND EXP FILL GATHER GATHER_ND MIRROR_PAD REDUCE_MAX
        REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND SQRT""",
    },
    has_approximate_sqrt=False,
)
