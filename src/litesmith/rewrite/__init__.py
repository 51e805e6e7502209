"""Rules, and the driver that applies them. Knows no particular operator."""

from litesmith.rewrite.driver import Driver, Journal, NearMiss
from litesmith.rewrite.rules import Effect, Miss, Outcome, Rule, RuleSet, computed_once

__all__ = [
    "Driver",
    "Effect",
    "Journal",
    "Miss",
    "NearMiss",
    "Outcome",
    "Rule",
    "RuleSet",
    "computed_once",
]
