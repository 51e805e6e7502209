"""Forms that do not overflow in float16, in which phones run the GPU."""

from litesmith.rewrite import RuleSet

layer_rules = RuleSet()
rules = RuleSet()
