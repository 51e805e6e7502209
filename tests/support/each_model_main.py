"""Runs in a runtime's environment: RUNTIME FOLDER.

Each NAME.tflite in the folder is run on NAME.npz, which gives NAME.out.npz. A kernel may abort, so
the models run in a child process, and what they print goes to NAME.log. On micro a fork costs more
than a run, so there one child goes on until a model fails.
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


def run(runtime, module, model):
    *inputs, count = np.load(model.with_suffix(".npz")).values()
    with model.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), 2)
    if runtime == "micro":
        outputs = on_micro(module, str(model), inputs, int(count))
    else:
        plain = module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        both = (module.OpResolverType.AUTO, plain)
        outputs = [y for each in both for y in on_interpreter(module, str(model), inputs, each)]
    np.savez(model.with_suffix(".out.npz"), *outputs)


def main(runtime, folder):
    if runtime == "micro":
        from tflite_micro.python.tflite_micro import runtime as module
    elif runtime == "tflite-2.14":
        from tflite_runtime import interpreter as module
    else:
        from ai_edge_litert import interpreter as module

    models = sorted(Path(folder).glob("*.tflite"))
    while models:
        batch = models if runtime == "micro" else models[:1]
        if not os.fork():
            for model in batch:
                run(runtime, module, model)
            os._exit(0)
        os.wait()
        finished = sum(model.with_suffix(".out.npz").exists() for model in batch)
        # A model that failed after others may be their victim, so it starts the next batch.
        models = models[max(finished, 1) :]


if __name__ == "__main__":
    main(*sys.argv[1:])
