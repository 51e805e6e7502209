"""Runs in tflite-micro's environment, and prints how it has laid out each MODEL.tflite's arena."""

import sys

from tflite_micro.python.tflite_micro import runtime

for model in sys.argv[1:]:
    runtime.Interpreter.from_file(model, arena_size=1 << 24).print_allocations()
