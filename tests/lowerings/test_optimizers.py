"""Each optimizer's update changes its variables in LiteRT as it does in TensorFlow."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import litert
from support.tensorflow_graphs import data

import litesmith
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.lowerings.optimizers import UPDATES

VARIABLES = ("var", "accum", "accum_update", "linear", "m", "mg", "mom", "ms", "v", "vhat")
NAMES = [name for name in UPDATES if name.startswith("Resource")]


class Updates(tf.Module):
    def __init__(self, flag):
        self.flag = flag
        self.slots = {
            name: {
                key: tf.Variable(data(5, low=0.5, high=2, seed=seed) * (0.1 if key == "mg" else 1))
                for seed, key in enumerate(VARIABLES)
                if key in getattr(tf.raw_ops, name).__signature__.parameters
            }
            for name in NAMES
        }

    @tf.function(input_signature=[tf.TensorSpec([5])])
    def step(self, gradient):
        for name, slots in self.slots.items():
            given = {key: variable.handle for key, variable in slots.items()}
            operator = getattr(tf.raw_ops, name)
            for index, key in enumerate(operator.__signature__.parameters):
                if key in ("grad", "delta"):
                    given[key] = gradient
                elif key in op_def_of(name).fields:
                    given[key] = self.flag
                elif key not in (*given, "name"):
                    given[key] = (0.9 - 0.06 * index) * (-1 if key == "lr_power" else 1)
            operator(**given)
        return {
            f"{name}_{k}": x + 0 for name, slots in self.slots.items() for k, x in slots.items()
        }


@pytest.mark.parametrize("flag", [False, True])
def test_every_update_agrees_with_tensorflow(flag, tmp_path):
    module = Updates(flag)
    tf.saved_model.save(module, str(tmp_path), signatures=module.step)
    run = litert.runner(litesmith.convert(tmp_path, tmp_path / "out.tflite").path.read_bytes())
    for seed in range(3):
        actual = run(gradient=data(5, seed=seed))
        for name, expected in module.step(data(5, seed=seed)).items():
            np.testing.assert_allclose(actual[name], expected, 1e-4, 1e-5, err_msg=name)


def test_the_model_in_the_manual_learns_in_litert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Path(__file__).parents[2] / "docs" / "training.md"
    names = {}
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)):
        file = tmp_path / f"example{number}.py"
        file.write_text(code)
        exec(compile(code, file, "exec"), names)
    assert names["before"] < 0.7
    assert names["accuracy"]() > 0.95
