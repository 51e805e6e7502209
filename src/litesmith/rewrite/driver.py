"""Applies rules to a fixed point. Only the driver edits a graph."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.locations import Location, fuse, name_of
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.progress import tracked
from litesmith.diagnostics.rendering import position_of
from litesmith.diagnostics.wording import printable
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Use, Value
from litesmith.ir.builder import computation_key
from litesmith.ir.invariants import BrokenGraph
from litesmith.ir.types import unify_shapes
from litesmith.rewrite.rounding import SensitiveValues
from litesmith.rewrite.rules import Effect, Miss, Rule

FOLDING = "fold_and_share"  # the driver's own folding and sharing are counted under this name
MAX_SWEEPS = 64  # most graphs need only a few
MAX_GENERATIONS = 5000  # how deep rewrites of rewrites may go, plus one for each operation
LAST_BIT_MATTERS = Miss("the result is rounded or compared, so its last bit matters")

# A veto is given a rule and the operations that it has built, and may give a reason against them.
Veto = Callable[[Rule, Sequence[Operation[Op]]], Miss | None]


class NearMiss(NamedTuple):
    """A rule whose pattern matched at this location, and the reason why it did not apply."""

    rule: str
    reason: str
    location: Location

    def __str__(self) -> str:
        at = position_of(self.location)
        line = f" ({at.file}:{at.line})" if at else ""
        return printable(f"at '{name_of(self.location)}'{line}: {self.reason}")


class Findings(NamedTuple):
    """What one sweep over a graph could not rewrite."""

    problems: list[Problem]
    near_misses: list[NearMiss]


class Journal:
    """The rewrites so far. Past `limit` no more are made, so that a faulty one can be found."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self.rewrites: list[tuple[str, Location]] = []

    @property
    def is_full(self) -> bool:
        return len(self.rewrites) == self.limit


class Driver:
    """Rewrites a graph and its regions with a list of rules.

    After `run`, `rule_counts` says how often each rule applied, and `problems` and `near_misses`
    are about the operations that remain. Near misses are kept for the `watched` rules only.
    """

    def __init__(
        self,
        rules: Iterable[Rule],
        activity: str = "rewriting",
        watched: Container[str] = (),
        journal: Journal | None = None,
        guards_rounding: bool = True,
        veto: Veto | None = None,
    ) -> None:
        """With `guards_rounding`, no rule changes the rounding of what a step function reads."""
        self.rules = list(rules)
        self.activity = activity
        self.rule_counts: Counter[str] = Counter()
        self.problems: list[Problem] = []
        self.near_misses: list[NearMiss] = []
        self._watched = watched
        self._veto = veto
        self._journal = journal or Journal()
        inexact = (Effect.ROUNDING, Effect.APPROXIMATE)
        self._guarded = {r.name for r in self.rules if guards_rounding and r.effect in inexact}
        self._sensitive = SensitiveValues(Graph())
        self._recent: deque[str] = deque(maxlen=100)  # the names of the last rules that applied
        self._findings: dict[Graph, Findings] = {}  # of each graph's last sweep
        self._graph_rules = [rule for rule in self.rules if not rule.roots]
        self._by_operator: dict[tuple[type[Op], str], list[Rule]] = {}

    def run(self, graph: Graph) -> None:
        self._run_to_fixed_point(graph)
        for each in graph.with_regions():
            self.problems += self._findings[each].problems
            self.near_misses += self._findings[each].near_misses

    def run_once(self, graph: Graph) -> None:
        """One sweep of the rules for whole graphs, which need not come to a fixed point.

        Nothing is folded or shared afterwards, so a copy that a rule inserts stays.
        """
        for part in graph.with_regions():
            with Builder(part) as builder:
                for rule in self._graph_rules:
                    self._apply_to_graph(builder, rule)

    def _run_to_fixed_point(self, graph: Graph) -> None:
        with Builder(graph) as builder:
            for _ in range(MAX_SWEEPS):
                if not self._sweep(builder):
                    return
            # Built-in rules may just be slow to finish, and each leaves a correct graph.
            if any(r.effect is Effect.UNDECLARED and r.name in self._recent for r in self.rules):
                raise self._cycle_error(builder.location)

    def _cycle_error(self, location: Location) -> ConversionError:
        """An error that names the rules that applied most recently."""
        latest = list(self._recent)[len(self._recent) // 2 :]
        names = sorted({*latest} - {FOLDING})
        if len(names) == 1:
            message = f"the rule {names[0]} applies to its own result without end"
        else:
            message = f"the rules {' and '.join(names)} undo each other without end"
        hint = f"change the rule, or leave it out: --disable {names[-1]}"
        return ConversionError([Problem(message, hint, location)])

    def _sweep(self, builder: Builder) -> bool:
        """Try the rules on every operation once, and return whether any applied.

        Operands are visited before their users, and what a rule builds as soon as it is built.
        """
        before = self.rule_counts.total()
        findings = self._findings[builder.graph] = Findings([], [])
        for rule in self._graph_rules:
            self._apply_to_graph(builder, rule)
        if self._guarded and not builder.graph.is_region:
            self._sensitive = SensitiveValues(builder.graph)
        operations = builder.graph.operations()
        for start in tracked(operations, self.activity):
            if not (start.has_changed or self._rules_for(start.op) or start.op.regions):
                continue
            pending = [(start, 0)]
            while pending:
                operation, generation = pending.pop()
                if operation.is_erased:
                    continue
                if generation > MAX_GENERATIONS + len(operations):
                    raise self._cycle_error(operation.location)
                builder.location = operation.location
                try:
                    if self._visit(builder, operation):
                        pending += [(new, generation + 1) for new in reversed(builder.created)]
                except Refusal as refusal:
                    types = [value.type for value in operation.inputs]
                    refusal.hint = refusal.hint or "write this step another way in the model"
                    findings.problems.append(refusal.at(operation.location, types))
                    builder.graph.erase_unused(builder.created)
                builder.created = []
        return self.rule_counts.total() > before

    def _apply_to_graph(self, builder: Builder, rule: Rule) -> None:
        for replacements in rule.rewrite(builder.graph):
            if self._journal.is_full:
                break
            old_values = [old.value if isinstance(old, Use) else old for old in replacements]
            self._rewire(builder, replacements.items(), rule.name)
            builder.graph.erase_unused([old.producer for old in old_values if old.producer])
            self._journal.rewrites.append((rule.name, builder.location))
            builder.created = []
        builder.graph.erase_unused(builder.created)
        builder.created = []

    def _visit(self, builder: Builder, root: Operation[Op]) -> bool:
        """Apply the first rule that rewrites this operation, and return whether there was one."""
        for region in root.op.regions:
            if region not in self._findings:
                self._run_to_fixed_point(region)
        if root.has_changed and self._rebuild(builder, root):
            return True
        if self._journal.is_full:
            return False
        one_order = [(root, *root.inputs)]
        both_orders = [*one_order, (root, *reversed(root.inputs))]
        for rule in self._rules_for(root.op):
            for arguments in both_orders if rule.either_order else one_order:
                outcome = rule.rewrite(*arguments)
                if outcome is not None and self._accept(builder, root, rule, outcome):
                    return True
                if builder.created:
                    builder.graph.erase_unused(builder.created)
                    builder.created = []
        return False

    def _accept(
        self,
        builder: Builder,
        root: Operation[Op],
        rule: Rule,
        outcome: Value | Sequence[Value] | Miss,
    ) -> bool:
        """Replace `root` by a rule's outcome, or record the near miss. Returns True if replaced."""
        if not isinstance(outcome, Miss):
            results = [outcome] if isinstance(outcome, Value) else list(outcome)
            if results == root.outputs:
                return False
            if (reason := self._reason_against(rule, root, builder.created)) is None:
                self._replace(builder, root, results, rule.name)
                self._journal.rewrites.append((rule.name, root.location))
                return True
            outcome = reason
        if rule.name in self._watched:
            miss = NearMiss(rule.name, outcome.reason, root.location)
            self._findings[builder.graph].near_misses.append(miss)
        return False

    def _reason_against(
        self, rule: Rule, root: Operation[Op], created: Sequence[Operation[Op]]
    ) -> Miss | None:
        """Why the rounding guard or the veto forbids this rewrite, if either does."""
        if rule.name in self._guarded and any(x in self._sensitive for x in root.outputs):
            return LAST_BIT_MATTERS
        is_built_in = rule.effect is not Effect.UNDECLARED
        return self._veto(rule, created) if self._veto and is_built_in else None

    def _rebuild(self, builder: Builder, root: Operation[Op]) -> bool:
        """Fold an operation whose operands have changed, or share an equal one's results.

        Returns whether the operation was replaced.
        """
        key = computation_key(root.op, root.inputs)
        root.has_changed = False
        if key == root.key or not root.op.is_pure:
            return False
        computed = builder.graph.computed
        if key in computed or all(_has_known_elements(value) for value in root.inputs):
            self._replace(builder, root, builder.emit(root.op, root.inputs), FOLDING)
            return True
        computed.pop(root.key, None)
        computed[key] = root.outputs
        root.key = key
        return False

    def _rules_for(self, op: Op) -> list[Rule]:
        key = type(op), op.name  # a custom operator may have any name
        rules = self._by_operator.get(key)
        if rules is None:
            rules = self._by_operator[key] = [rule for rule in self.rules if rule.applies_to(op)]
        return rules

    def _replace(
        self, builder: Builder, root: Operation[Op], results: Sequence[Value], rule: str
    ) -> None:
        """Replace the results of `root`, and give new operations the erased ones' locations."""
        self._rewire(builder, zip(root.outputs, results, strict=True), rule)
        replaced = builder.graph.erase_unused([root])
        folded = [x.location for each in replaced for x in each.inputs if isinstance(x, Constant)]
        parts = [*folded, *(operation.location for operation in reversed(replaced))]
        # The last part names the result, and a folded weight may have the root's location too.
        location = fuse(*[part for part in parts if part is not root.location], root.location)
        for operation in builder.created:
            if operation.location is root.location:  # one that was moved keeps its own
                operation.location = location

    def _rewire(
        self, builder: Builder, pairs: Iterable[tuple[Value | Use, Value]], rule: str
    ) -> None:
        """Make the users of each old value read the new one, and count one use of the rule."""
        created = set(builder.created)
        if self._guarded:
            self._sensitive.add_operations(builder.created)
        for replaced, new in pairs:
            old = replaced.value if isinstance(replaced, Use) else replaced
            if new is old:  # a result that nothing reads needs no replacement
                continue
            if not old.type.admits(new.type):
                raise BrokenGraph(f"rule {rule} turned {old.type} into {new.type}")
            if new.producer in created:
                # Later operations were typed with the old symbols.
                new.refine_shape(unify_shapes(old.shape, new.shape))
                new.known = new.known if old.known is None else old.known
            if old in self._sensitive:
                self._sensitive.add([new])
            if isinstance(replaced, Use):
                replaced.user.set_operand(replaced.position, new)
            else:
                builder.graph.replace(old, new)
        builder.graph.erase_unused(builder.created)
        self.rule_counts[rule] += 1
        self._recent.append(rule)


def _has_known_elements(value: Value) -> bool:
    return isinstance(value, Constant) or value.known is not None
