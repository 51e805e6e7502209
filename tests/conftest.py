import os
import sys

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

FRAMEWORKS = (
    "tensorflow",
    "jax",
    "flax",
    "keras",
    "tf_keras",
    "onnx",
    "onnxruntime",
    "playwright",
    "cv2",
    "torch",
    "transformers",
)


class FrameworkSkipper:
    """An import hook that skips the test, or the whole module, that asks for a framework."""

    def find_spec(self, name, *_):
        if name in FRAMEWORKS:
            pytest.skip(f"needs {name}", allow_module_level=True)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that need a framework")


def pytest_configure(config):
    if config.getoption("--quick"):
        sys.meta_path.insert(0, FrameworkSkipper())


@pytest.fixture
def out(tmp_path):
    """Where a test's conversion writes."""
    return tmp_path / "out.tflite"
