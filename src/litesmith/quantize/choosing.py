"""Chooses the operations that run on integers.

Layers with weights are where integers pay. The other operations between them form clusters. A
cluster runs on integers too, unless one of its operations would be inaccurate: then all of it stays
float. That keeps a transformer's norms, attention and residual sums exact in any spelling.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Op, Operation, Value
from litesmith.ir.types import FLOAT32, INT8
from litesmith.quantize import hazards, layers, unmeasured
from litesmith.quantize.groups import Groups
from litesmith.quantize.integer_kernels import (
    computed_operands,
    data_operands,
    is_layer,
    missing_kernel,
    only_selects,
)
from litesmith.quantize.links import Link
from litesmith.quantize.names import mode_of
from litesmith.quantize.plan import Plan, computes_floats
from litesmith.quantize.ranges import ACTIVATION_TYPES, INT16
from litesmith.rewrite.rounding import SensitiveValues

_RUNNING_SUM = "a running sum may outgrow any range that was measured"
_UNSEEN = "it depends on a branch, a loop or a signature that no sample ran"


def choose_by_kernel(plan: Plan) -> None:
    """Choose every operation whose mode asks for integers, and whose kernel takes them."""
    for operation in plan.operations:
        mode = mode_of(operation, plan.model, plan.recipe)
        if mode == "float":
            plan.leave_float(operation, "it was kept float")
            continue
        dtype = _trained_dtype(operation, plan)
        if dtype is not None:
            plan.fully_trained.add(operation)
        elif plan.statistics:
            dtype = ACTIVATION_TYPES.get(mode)
        elif plan.recipe.default_range or plan.recipe.wants_integers:
            given = map(plan.trained.given.get, data_operands(operation))
            dtype = next((each.dtype for each in given if each), INT8)
        if dtype is None or _is_left_to_shrinking(operation, plan):
            continue
        reason = missing_kernel(operation, dtype, plan.target) or _unfit_constants(operation, plan)
        if reason:
            plan.leave_float(operation, reason)
        else:
            plan.dtypes[operation] = dtype


def _trained_dtype(operation: Operation[Op], plan: Plan) -> DType | None:
    """Return the type, if the source quantizes both the operands and the results."""
    trained = plan.trained
    results = [y for y in operation.outputs if y.dtype == FLOAT32 and y.users]
    if only_selects(operation):
        known = [trained.given.get(y) or trained.demanded.get(y) for y in results]
    else:
        known = [trained.demanded.get(y) for y in results]
        known += [trained.given.get(x) for x in computed_operands(operation)]
    dtypes = [each.dtype for each in known if each]
    return dtypes[0] if dtypes and len(dtypes) == len(known) and INT16 not in dtypes else None


def _is_left_to_shrinking(operation: Operation[Op], plan: Plan) -> bool:
    """A table is stored as integers anyway, and may there get a scale for each row."""
    is_lookup = isinstance(operation.op, ops.Gather) and layers.is_constant(operation.inputs[0])
    return is_lookup and not (plan.recipe.is_integer_only or operation in plan.fully_trained)


def _unfit_constants(operation: Operation[Op], plan: Plan) -> str:
    operands = data_operands(operation)
    if is_layer(operation):
        operands = [x for x in operation.inputs[1:] if x.dtype == FLOAT32]
        if not all(map(layers.is_constant, operands)):
            return "its weights are computed while the model runs"
    elif not isinstance(operation.op, ops.Select) and all(map(layers.is_constant, operands)):
        if not isinstance(operation.op, ops.Gather):
            return "it only reads stored numbers"
    constants = [x for x in operands if isinstance(x, Constant) and x not in plan.measured.masks]
    if operation in plan.fully_trained and only_selects(operation):
        # The source saturates an infinity too, which LiteRT Micro's QUANTIZE would get wrong.
        constants = [x for x in constants if not x.size or np.isnan(x.array).any()]
    if not all(x.size and np.isfinite(x.array).all() for x in constants):
        return hazards.NOT_FINITE
    return ""


def leave_out_hazards(plan: Plan, links: Sequence[Link]) -> None:
    """Leave float each cluster that holds a hazard, and each layer that is not finite."""
    others = [x for x in plan.operations if not is_layer(x) and x not in plan.fully_trained]
    members = set(others)
    clusters: Groups[Operation[Op]] = Groups()
    found = {}
    for operation in others:
        clusters.join([operation, *(each for each in _neighbours(operation) if each in members)])
        if reason := hazards.hazard(operation, plan.dtypes.get(operation, INT8), plan.statistics):
            found[operation] = reason
    senders = {x: link.senders for link in links for x in link.receivers}
    unbounded: dict[Value, str] = {}
    for link in links:
        sums = hazards.accumulating_sums(link, senders)
        found |= dict.fromkeys(sums, _RUNNING_SUM)
        unbounded |= {each.result: _RUNNING_SUM for each in sums}
    for graph in plan.graphs:
        unbounded |= dict.fromkeys(unmeasured.unseen_values(graph, plan.statistics), _UNSEEN)
    for operation, reason in unmeasured.affected_operations(unbounded, links).items():
        if operation in plan.dtypes and operation not in plan.fully_trained:
            plan.leave_float(operation, reason)
    # The last reason counts, and a norm or attention explains whatever else is found beside it.
    ordered = sorted(found, key=lambda each: found[each] in (hazards.NORM, hazards.ATTENTION))
    by_cluster = {clusters.leader(each): found[each] for each in ordered}
    for operation in others:
        reason = by_cluster.get(clusters.leader(operation), "")
        if reason and operation in plan.dtypes:
            plan.leave_float(operation, reason)
    for layer in [each for each in plan.dtypes if is_layer(each)]:
        tensors = [plan.statistics.get(x) for x in (layer.inputs[0], layer.result)]
        if not all(each is None or each.is_finite for each in tensors):
            plan.leave_float(layer, hazards.NOT_FINITE)


def leave_out_before_steps(plan: Plan) -> None:
    """A floor or a comparison turns a rounding error into a whole step. Layers are exempt."""
    for graph in plan.model.graphs.values():
        sensitive = SensitiveValues(graph)
        for operation in [each for each in plan.dtypes if not is_layer(each)]:
            if any(y in sensitive for y in operation.outputs):
                if operation not in plan.fully_trained:
                    plan.leave_float(operation, "a step function reads its result")


def leave_out_islands(plan: Plan) -> None:
    """Beside float operations, integers gain nothing unless a layer or a product is among them."""
    islands: Groups[Operation[Op]] = Groups()
    for operation in plan.dtypes:
        islands.join([operation, *(x for x in _neighbours(operation) if x in plan.dtypes)])
    useful = set()
    beside_floats = set()
    for each in plan.dtypes:
        if is_layer(each) or isinstance(each.op, ops.MatMul) or each in plan.fully_trained:
            useful.add(islands.leader(each))
        if any(x not in plan.dtypes for x in _neighbours(each)):
            beside_floats.add(islands.leader(each))
    useless = beside_floats - useful
    for operation in [each for each in plan.dtypes if islands.leader(each) in useless]:
        plan.leave_float(operation, "its neighbours are float")


def _neighbours(operation: Operation[Op]) -> Iterator[Operation[Op]]:
    """Yield the operations that make its float operands, or compute from its float results."""
    for x in operation.inputs:
        if x.dtype == FLOAT32 and x.producer and computes_floats(x.producer):
            yield x.producer
    for y in operation.outputs:
        if y.dtype == FLOAT32:
            yield from filter(computes_floats, y.users)
