"""Runs in a runtime's environment: RUNTIME FOLDER.

Each NAME.tflite in the folder is run on NAME.npz, which gives NAME.out.npz. A kernel may abort, so
each model gets a process of its own, and what that prints goes to NAME.log.
"""

import os
import sys
from pathlib import Path

import numpy as np


def on_micro(module, model, inputs, count):
    interpreter = module.Interpreter.from_file(model, arena_size=1 << 20)
    for index, array in enumerate(inputs):
        interpreter.set_input(array, index)
    interpreter.invoke()
    return [interpreter.get_output(index).copy() for index in range(count)]


def on_interpreter(module, model, inputs, kernels):
    interpreter = module.Interpreter(model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def main(runtime, folder):
    if runtime == "micro":
        from tflite_micro.python.tflite_micro import runtime as module
    elif runtime == "tflite-2.14":
        from tflite_runtime import interpreter as module
    else:
        from ai_edge_litert import interpreter as module

    for model in sorted(Path(folder).glob("*.tflite")):
        *inputs, count = np.load(model.with_suffix(".npz")).values()
        if os.fork():
            os.wait()
            continue
        os.dup2(os.open(model.with_suffix(".log"), os.O_WRONLY | os.O_CREAT), 2)
        if runtime == "micro":
            outputs = on_micro(module, str(model), inputs, int(count))
        else:
            plain = module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            both = (module.OpResolverType.AUTO, plain)
            outputs = [y for each in both for y in on_interpreter(module, str(model), inputs, each)]
        np.savez(model.with_suffix(".out.npz"), *outputs)
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
