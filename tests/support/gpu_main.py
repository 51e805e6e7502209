"""Runs models on LiteRT's GPU accelerator: FOLDER PRECISION DEVICES.

Each NAME.tflite in the folder is run on NAME.npz, which gives NAME.out.npz. What the accelerator
prints goes to NAME.log. A model that has a log is skipped, so that after an abort the next process
goes on with the next model.
"""

import os
import sys
import traceback
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

TYPE_NAMES = {code: name.lower() for name, code in vars(schema.TensorType).items()}


def run(model, environment, is_precise, may_use_cpu):
    devices = HardwareAccelerator.GPU | (HardwareAccelerator.CPU if may_use_cpu else 0)
    options = Options(hardware_accelerators=devices, gpu_options=GpuOptions(enforce_f32=is_precise))
    compiled = CompiledModel.from_file(str(model), environment=environment, options=options)
    if not (may_use_cpu or compiled.is_fully_accelerated()):
        raise RuntimeError("the accelerator left operators to the CPU")
    root = schema.ModelT.InitFromPackedBuf(model.read_bytes())
    graph = root.subgraphs[0]
    input_order = list(graph.inputs)
    output_order = list(graph.outputs)
    if root.signatureDefs:  # the buffers then come in the signature's order
        input_order = [end.tensorIndex for end in root.signatureDefs[0].inputs]
        output_order = [end.tensorIndex for end in root.signatureDefs[0].outputs]
    inputs = dict(zip(input_order, compiled.create_input_buffers(0), strict=True))
    outputs = dict(zip(output_order, compiled.create_output_buffers(0), strict=True))
    for index, array in zip(graph.inputs, np.load(model.with_suffix(".npz")).values(), strict=True):
        inputs[index].write(np.ascontiguousarray(array, TYPE_NAMES[graph.tensors[index].type]))
    compiled.run_by_index(0, list(inputs.values()), list(outputs.values()))
    arrays = []
    for index in graph.outputs:
        tensor = graph.tensors[index]
        shape = () if tensor.shape is None else tuple(tensor.shape)
        dtype = np.dtype(TYPE_NAMES[tensor.type]).type
        arrays.append(outputs[index].read(int(np.prod(shape)), dtype).reshape(shape))
    return arrays


def main(folder, precision, devices):
    environment = Environment.create()
    for model in sorted(Path(folder).glob("*.tflite")):
        if model.with_suffix(".log").exists():
            continue
        with model.with_suffix(".log").open("w") as log:
            os.dup2(log.fileno(), 2)
        try:
            outputs = run(model, environment, precision == "float32", devices == "both")
        except (RuntimeError, ValueError, TypeError):
            traceback.print_exc(limit=0)  # the caller finds no outputs, and reads this
        else:
            np.savez(model.with_suffix(".out.npz"), *outputs)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
