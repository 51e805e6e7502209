"""Every lowering has a case against PyTorch."""

import runpy
from pathlib import Path

from support.torch_programs import covered_by

from litesmith.formats.pytorch.lowerings import LOWERINGS


def test_every_lowering_has_a_case():
    modules = [
        runpy.run_path(str(path)) for path in Path(__file__).parent.glob("test_lowering_*.py")
    ]
    covered = {name for module in modules for name in covered_by(module["CASES"])}
    covered |= {name for module in modules for name in module.get("UNTRACED", ())}
    assert LOWERINGS.keys() - covered == set()
