"""The names of passes and rules, as --disable and --why take them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from litesmith.compile import passes
from litesmith.diagnostics.errors import UsageError, unknown_name
from litesmith.options import RNN_FORMS, Options
from litesmith.rewrite import Rule
from litesmith.targets import TARGETS

FORMER_NAMES = {"pad_in_three_axes": "in_four_axes", "slice_in_three_axes": "in_four_axes"}


def all_rules(each: passes.Pass, options: Options) -> list[Rule]:
    """The rules that a pass has for any target and any form of recurrent layers."""
    variants = [replace(options, target_name=t, rnn=form) for t in TARGETS for form in RNN_FORMS]
    return list({rule.name: rule for variant in variants for rule in each.rules(variant)}.values())


def check_names(options: Options) -> None:
    """Raises UsageError for a name that is unknown, or that the other options need enabled."""
    # Loading every target's rules is slow, and the name of a pass needs none.
    if options.watched or not set(options.disabled) <= set(passes.OPTIONAL_PASSES):
        _check_against_rules(options)
    if options.recipe.has_integer_io and "integer-kernels" in options.disabled:
        raise UsageError("--io-type is part of the integer-kernels pass, which is disabled")
    if options.rnn != "while" and "optimize" in options.disabled:
        raise UsageError(f"--rnn {options.rnn} is part of the optimize pass, which is disabled")


def _check_against_rules(options: Options) -> None:
    rules: set[str] = set()
    required: set[str] = set()
    for each in passes.PASSES:
        names = {rule.name for rule in all_rules(each, options)}
        rules |= names
        if not each.is_optional:
            required |= {each.name, *names}
    rules |= FORMER_NAMES.keys()
    required |= FORMER_NAMES.keys()
    for name in required.intersection(options.disabled):
        raise UsageError(f"'{name}' cannot be disabled: LiteRT could not run the result")
    _check_known(options.disabled, "pass or rule", {*passes.OPTIONAL_PASSES, *rules})
    _check_known(options.watched, "rule", rules)


def _check_known(names: Collection[str], what: str, known: Collection[str]) -> None:
    for name in set(names).difference(known):
        refusal = unknown_name(what, name, known)
        suggestion = f"{refusal.hint} " if refusal.hint.endswith("?") else ""
        raise UsageError(f"{refusal.message}: {suggestion}`litesmith passes` lists them")
