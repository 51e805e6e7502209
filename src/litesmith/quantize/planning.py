"""Makes a plan: first which operations run on integers, and then with which scales."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from litesmith import ops
from litesmith.ir import Constant, DType, Model, Op, Operation, Value
from litesmith.kernels import FixedScale, Integers, unwrapped
from litesmith.options import Options
from litesmith.quantize import choosing, equalizing, layers, lstm
from litesmith.quantize.groups import Groups
from litesmith.quantize.integer_kernels import (
    data_operands,
    data_positions,
    fixed_encoding,
    integers_of,
    is_layer,
)
from litesmith.quantize.links import Link, links_of
from litesmith.quantize.plan import Encodings, Plan
from litesmith.quantize.ranges import ACTIVATION_TYPES, UINT8, Encoding, Range, spanning
from litesmith.quantize.scales import constant_range

# A kernel's own scale may be this much coarser than the source's, and stay within a step of it.
COARSEST_OWN_SCALE = 1.5
_NO_RANGE = "a tensor beside it has no range"


def make_plan(model: Model, options: Options) -> Plan:
    plan = Plan(model, options)
    links = links_of(model, plan.graphs)
    choosing.choose_by_kernel(plan)
    if plan.has_ranges and not plan.recipe.wants_integers:
        choosing.leave_out_before_steps(plan)
    if plan.statistics and not plan.recipe.is_integer_only:
        choosing.leave_out_hazards(plan, links)
        equalizing.leave_out_noisy_layers(plan)
        choosing.leave_out_islands(plan)
        equalizing.equalize(plan)
    for operation in plan.dtypes:
        if operation not in plan.fully_trained:
            plan.measured.share_around(operation)
    if plan.has_ranges:
        _choose_links(plan, links)
    for operation, dtype in list(plan.dtypes.items()):
        if _would_round_a_buffer(operation, plan):
            plan.leave_float(operation, "it would round a whole buffer in every step")
            continue
        outcome = _encodings(operation, dtype, plan)
        if isinstance(outcome, str):
            plan.leave_float(operation, outcome)
        else:
            plan.encodings[operation] = outcome
            if is_layer(operation) and (x := plan.statistics.get(operation.inputs[0])):
                if x.channels == operation.inputs[0].shape[-1]:
                    plan.input_means[operation] = x.means
            if operation not in plan.equalized_results:
                plan.made.update(dict.fromkeys(operation.outputs, outcome.result))
    return plan


def _would_round_a_buffer(operation: Operation[Op], plan: Plan) -> bool:
    """Return whether it picks from a float tensor inside a loop or a branch, or writes into one."""
    is_access = integers_of(operation) is Integers.SELECTS or isinstance(
        operation.op, ops.UpdateSlice
    )
    if not (is_access and operation.graph and operation.graph.is_region):
        return False
    x = operation.inputs[0]
    is_float = not (isinstance(x, Constant) or x in plan.made or x in plan.trained.given)
    return is_float and not (plan.recipe.is_integer_only or operation in plan.fully_trained)


def _choose_links(plan: Plan, links: Sequence[Link]) -> None:
    """Make integers of the variables and the values of regions that only integer kernels read."""
    chains: Groups[Value] = Groups()
    for link in links:
        # Two loops may start from the same constant, and yet have nothing to do with each other.
        chains.join([*link.receivers, *(x for x in link.senders if not isinstance(x, Constant))])
    by_chain: dict[Value, list[Link]] = {}
    for link in links:
        by_chain.setdefault(chains.leader(link.receivers[0]), []).append(link)
    chosen = []
    for chain in by_chain.values():
        if (dtype := _link_dtype(chain, plan)) is not None:
            plan.measured.share([x for link in chain for x in (*link.receivers, *link.senders)])
            chosen.append((chain, dtype))
    for chain, dtype in chosen:
        if encoding := plan.measured.encoding(chain[0].receivers[0], dtype):
            plan.made.update({x: encoding for link in chain for x in link.receivers})


def _link_dtype(chain: Sequence[Link], plan: Plan) -> DType | None:
    if any(link.variable for link in chain) and not plan.recipe.quantizes_variables:
        return None
    if plan.recipe.is_integer_only:
        return ACTIVATION_TYPES.get(plan.recipe.mode)
    receivers = [x for link in chain for x in link.receivers]
    # What reads a region's results may be float, since they were integers inside it anyway.
    inner = [x for x in receivers if not (x.op and x.op.regions)]
    readers = _readers(inner) or _readers(receivers)
    dtypes = {None if x in plan.equalized_inputs else plan.dtypes.get(x) for x in readers}
    is_finite = all(plan.statistics[x].is_finite for x in receivers if x in plan.statistics)
    return dtypes.pop() if len(dtypes) == 1 and is_finite else None


def _readers(values: Sequence[Value]) -> list[Operation[Op]]:
    """Return the operations that compute from the values' elements."""
    users = [user for x in values for user in x.users if user.op and not user.op.regions]
    return [user for user in users if not isinstance(user.op, ops.ShapeOf)]


def _encodings(operation: Operation[Op], dtype: DType, plan: Plan) -> Encodings | str:
    """Return the encodings, or the reason why there are none."""
    integers = integers_of(operation)
    if integers in (Integers.SELECTS, Integers.SHARED_SCALE):
        shared = _shared_encoding(operation, dtype, plan)
        if shared is None:
            return _NO_RANGE
        return Encodings(dict.fromkeys(data_positions(operation), shared), shared)
    operands = {}
    for position in data_positions(operation):
        if (encoding := _operand_encoding(operation, position, dtype, plan)) is None:
            return _NO_RANGE
        operands[position] = encoding
    if isinstance(operation.op, ops.SequenceLstm):
        return lstm.encodings(operation, operands[0], plan)
    result: Encoding | None
    demanded = plan.demanded_encoding(operation.result, dtype)
    if isinstance(integers, FixedScale) or integers is Integers.INTERPOLATES:
        result = (
            fixed_encoding(integers, dtype) if isinstance(integers, FixedScale) else operands[0]
        )
        is_coarse = demanded and result.scale > COARSEST_OWN_SCALE * demanded.scale
        if is_coarse and not plan.recipe.is_integer_only:
            return "the source asks for a finer scale than the kernel gives"
    elif equalized := plan.equalized_results.get(operation):
        result = equalized.encoding
    else:
        result = demanded or plan.measured.encoding(operation.result, dtype)
    if result is None:
        return _NO_RANGE
    if operation.op == ops.relu6 and not plan.target.rescales_in_relu6:
        operands[0] = result  # what this saturates, the clamp would cut off anyway
    if isinstance(unwrapped(operation.op), ops.Weighted):
        may_round_weights = plan.has_ranges and dtype != UINT8
        if not may_round_weights and layers.trained_weights(operation, operands[0]) is None:
            return "its weights have no range that the kernel takes"
    return Encodings(operands, result)


def _operand_encoding(
    operation: Operation[Op], position: int, dtype: DType, plan: Plan
) -> Encoding | None:
    x = operation.inputs[position]
    if equalized := plan.equalized_inputs.get(operation):
        return equalized.encoding
    if isinstance(x, Constant):
        is_weights = isinstance(operation.op, ops.MatMul | ops.Gather)
        return spanning(constant_range(x, plan.measured.masks.get(x)), dtype, is_weights)
    return plan.encoding(x, dtype)


def _shared_encoding(operation: Operation[Op], dtype: DType, plan: Plan) -> Encoding | None:
    """Return the one encoding of all operands and results."""
    operands = data_operands(operation)
    exact = [plan.exact_encoding(x, dtype) for x in operands]
    if len(set(exact)) == 1 and exact[0]:
        return exact[0]
    y = next(each for each in operation.outputs if each.users)
    if len(operands) == 1 and isinstance(operands[0], Constant):
        return plan.demanded_encoding(y, dtype) or _operand_encoding(operation, 0, dtype, plan)
    demands = {plan.demanded_encoding(each, dtype) for each in operation.outputs if each.users}
    if found := (demands.pop() if len(demands) == 1 else None) or plan.measured.encoding(y, dtype):
        return found
    ranges = [each.range for each in exact if each]
    return spanning(reduce(Range.joined, ranges), dtype) if len(ranges) == len(exact) else None
