"""Each command's flags, in the groups in which `--help` shows them."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

TARGETS = ("litert", "tflite-2.14", "micro", "gpu")
INFERENCE_TYPES = {"FLOAT": "float32", "INT8": "int8", "UINT8": "uint8", "QUANTIZED_UINT8": "uint8"}
_SOURCES = {
    "--saved_model_dir": "a SavedModel",
    "--keras_model_file": "a Keras file",
    "--graph_def_file": "a frozen GraphDef",
}
_TARGETS = "LiteRT on a CPU, TensorFlow Lite 2.14, a microcontroller, or LiteRT on a GPU"
_SAMPLES = "an .npz or .npy file, or a folder of them"


class Group:
    """Flags under one heading. The help of a flag that takes a value ends with its default."""

    def __init__(self, command: ArgumentParser, title: str, is_exclusive: bool = False) -> None:
        group = command.add_argument_group(title)
        holder = group.add_mutually_exclusive_group() if is_exclusive else group
        self.add: Callable[..., object] = holder.add_argument

    def switch(self, flag: str, help: str) -> None:
        self.add(flag, action="store_true", help=help)

    def value(self, flags: str, form: str | None, help: str, unset: str, **settings: Any) -> None:
        """`form` names the value, unless there are choices. `unset` describes the default."""
        self.add(*flags.split(), metavar=form, help=f"{help} (default: {unset})", **settings)

    def values(self, flag: str, form: str, help: str, unset: str = "none", **settings: Any) -> None:
        self.value(flag, form, f"{help}; may be repeated", unset, action="append", **settings)


def add_convert(command: ArgumentParser) -> None:
    _add_sources(command)
    group = Group(command, "the result")
    help = "OUT.tflite; OUT.litertlm for LiteRT-LM; OUT.h for a C header; OUT.cc for a C source"
    group.value("-o --output", "OUT", help, "the model's name with .tflite")
    _add_target(group, "litert, or micro for C")
    help = "recurrent layers become loops, a copy for each step, or LiteRT's LSTM kernel"
    group.value("--rnn", None, help, "while", choices=("while", "unroll", "fused"), default="while")
    group.switch("--fast-math", "also apply the rewrites that only approximate")
    group.switch("--allow-custom-ops", "write unknown operators as custom ones")
    _add_reading(command, converts=True)
    _add_quantizing(Group(command, "quantizing"))
    _add_microcontrollers(Group(command, "microcontrollers"))
    _add_metadata(Group(command, "metadata, for MediaPipe Tasks"))
    group = Group(command, "checking the answers")
    group.switch("--verify", "compare the result's answers with the source's")
    _add_checking(group, "some of --calibration, or seeded inputs")
    group = _diagnostics(command)
    help = "write a report, also on failure: a page for FILE.html, and otherwise JSON"
    group.value("--report", "FILE", help, "none")
    group.switch("--no-optimize", "run only the passes that LiteRT needs")
    group.values("--disable", "NAME", "skip a pass or a rule that `litesmith passes` lists")
    group.values("--why", "RULE", "print where a rule nearly applied")
    group.value("--dump-ir", "DIR", "write the IR after each pass into this folder", "none")


def add_run(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a .tflite or .litertlm file")
    group = _calling(command, f"the samples: {_SAMPLES}")
    group.value("-o --output", "OUT.npz", "save the outputs of every sample", "only show them")
    group = Group(command, "a .litertlm file")
    group.value("--prompt", "TEXT", "the message to answer", "none, but it is required")
    _diagnostics(command)


def add_profile(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a .tflite or .litertlm file")
    command.add_argument(
        "other", metavar="OTHER", nargs="?", help="a second one to compare with it"
    )
    _calling(command, f"{_SAMPLES}, whose first sample is used")
    group = Group(command, "measuring")
    group.value("--threads", "N", "the number of threads on the CPU", "1", type=int, default=1)
    help = "LiteRT on the CPU, or its accelerator on the GPU"
    group.value("--target", None, help, "litert", choices=("litert", "gpu"), default="litert")
    group.switch("--json", "print every figure, for programs")
    _diagnostics(command)


def add_verify(command: ArgumentParser) -> None:
    _add_sources(command)
    command.add_argument("converted", metavar="CONVERTED", help="its .tflite or .litertlm file")
    group = Group(command, "checking the answers")
    _add_checking(group, "seeded inputs")
    _add_target(group, "litert", default="litert")
    _add_reading(command, converts=True)
    _diagnostics(command)


def add_inspect(command: ArgumentParser) -> None:
    _add_sources(command)
    group = Group(command, "other forms than the summary", is_exclusive=True)
    group.switch("--json", "the whole description, for programs")
    group.switch("--ir", "the IR as it is read, before any pass")
    group.switch("--dot", "the nodes for Graphviz, with the dynamic ones shaded")
    _add_reading(command, converts=False)
    _diagnostics(command)


def add_transform(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a SavedModel, GraphDef or checkpoint")
    group = Group(command, "the result")
    group.add("-o", "--output", required=True, metavar="OUT", help="OUT.pb, or OUT.pbtxt for text")
    help = "run exactly these passes, in order; `litesmith passes` lists them"
    group.values("--pass", "NAME[:KEY=VALUE]", help, "the inference pipeline", dest="passes")
    group = Group(command, "reading the model")
    help = "the signature to keep"
    group.value("--signature", "KEY", help, "serving_default, or the only one", action="append")
    _add_part(group)
    _diagnostics(command)


def add_tflite_convert(command: ArgumentParser) -> None:
    sources = command.add_argument_group("SOURCE_FLAG, one of")
    add = sources.add_mutually_exclusive_group(required=True).add_argument
    for flag, help in _SOURCES.items():
        add(flag, dest="model", metavar="PATH", help=help)
    group = Group(command, "the result")
    group.add("--output_file", required=True, metavar="PATH", help="the .tflite file to write")
    _add_truth(group, "--allow_custom_ops", "write unknown operators as custom ones")
    group = Group(command, "the part to convert")
    group.value("--saved_model_tag_set", "A,B", "the meta graph", "serve")
    group.value("--saved_model_signature_key", "KEY", "the signature", "all")
    group.value("--input_arrays", "A,B", "start at these tensors", "the model's inputs")
    group.value("--output_arrays", "A,B", "end at these tensors", "the model's outputs")
    group.value("--input_shapes", "1,2:3,4", "a shape for each of --input_arrays", "the model's")
    _add_inference_types(Group(command, "quantizing"))
    group = Group(command, "accepted without effect")
    _add_truth(group, "--enable_v1_converter", "there is one converter")
    _add_truth(group, "--experimental_new_converter", "false gives a warning", "true")
    help = "the only format"
    group.value("--output_format", None, help, "TFLITE", type=str.upper, choices=["TFLITE"])
    _diagnostics(command)


def _diagnostics(command: ArgumentParser) -> Group:
    group = Group(command, "diagnostics")
    group.switch("--debug", "show the traceback behind an error")
    return group


def _add_sources(command: ArgumentParser) -> None:
    help = (
        "a PyTorch .pt2, TensorFlow, Keras, JAX, ONNX or .tflite model, or a Hugging Face folder, "
        "recognised by its content; or several, each as SIGNATURE=MODEL"
    )
    command.add_argument("model", metavar="MODEL", nargs="+", help=help)


def _add_reading(command: ArgumentParser, converts: bool) -> None:
    group = Group(command, "reading the model")
    group.values("--signature", "KEY", "take only this signature", "all")
    _add_part(group)
    if converts:
        group.switch("--channels-last", "images of ONNX and PyTorch go in and out as NHWC")
    group.values("--plugin", "FILE.py", "load your own lowerings and rules", default=[])
    group = Group(command, "language models")
    group.value("--context", "N", "the longest text, in tokens", "4096, or the model's if less")
    group.value("--prefill", "N,M", "the lengths of the chunks in which a prompt is read", "16,128")


def _add_part(group: Group) -> None:
    group.value("--tags", "A,B", "the meta graph, if a SavedModel has several", "serve")
    group.value("--inputs", "A,B", "start at these tensors", "the model's inputs")
    group.value("--outputs", "X,Y:1", "end at these tensors", "the model's outputs")
    help = "an input's shape; ? or a name is a dynamic size, and `--shape x=` makes x a scalar"
    group.values("--shape", "NAME=1,224,224,3", help, "the model's", default=[])


def _add_target(group: Group, unset: str, default: str | None = None) -> None:
    group.value("--target", None, _TARGETS, unset, choices=TARGETS, default=default)
    group.switch("--allow-cpu-fallback", "with --target gpu, run on the CPU what the GPU cannot")


def _add_quantizing(group: Group) -> None:
    modes = ("fp16", "dynamic", "int8", "int16x8", "int4")
    help = (
        "fp16, dynamic and int4 shrink the weights to 16, 8 and 4 bits; int8 and int16x8 also "
        "store activations as integers, and need --calibration or trained ranges"
    )
    group.value("--quantize", None, help, "none", choices=modes)
    help = f"the samples that give the ranges: {_SAMPLES}, or a text for a language model"
    group.value("--calibration", "FILE", help, "none")
    help = "int8, uint8 or int16 for the inputs and outputs, or one for each side, as uint8,float32"
    group.value("--io-type", "TYPE", help, "float32")
    group.values("--keep-float", "PATTERN", "leave the matching layers in float", default=[])
    help = f"give the matching layers a mode of their own: float, {', '.join(modes)}"
    group.values("--layer-mode", "PATTERN=MODE", help, default=[])
    help = "give the worst layers more bits until no output's relative error exceeds E, as 0.01"
    group.value("--max-error", "E", help, "no limit", type=float)
    group.switch("--integer-only", "refuse to leave any operator in float")
    group.switch("--per-tensor", "give weights one scale, instead of one for each channel")


def _add_microcontrollers(group: Group) -> None:
    group.value("--max-flash", "BYTES", "fail if the model is larger, as 250kB", "no limit")
    group.value("--max-arena", "BYTES", "fail if the activations need more, as 64KiB", "no limit")
    group.switch("--keep-names", "keep the names of inner tensors, for debugging")


def _add_metadata(group: Group) -> None:
    group.values("--labels", "[OUTPUT=]FILE", "an output's class names, one on each line")
    group.value("--normalize", "MEAN,STD", "record that the input is (pixel - MEAN) / STD", "none")
    group.value("--metadata", "FILE.json", "any TFLite metadata, with its files beside it", "none")


def _add_checking(group: Group, unset_data: str) -> None:
    help = f"the samples to check on: {_SAMPLES}, or a text for a language model"
    group.value("--data", "FILE", help, unset_data)
    help = "the largest error, as a share of an output's largest value"
    group.value("--tolerance", "E", help, "0.001, or what a quantized type allows", type=float)


def _calling(command: ArgumentParser, data_help: str) -> Group:
    group = Group(command, "a .tflite file")
    group.value("--data", "FILE", data_help, "seeded random inputs")
    group.value("--signature", "KEY", "the signature to call", "serving_default, or the only one")
    help = "an input's shape; `--shape x=` makes x a scalar"
    group.values("--shape", "NAME=1,224,224,3", help, "the data's, or the smallest", default=[])
    return group


def _add_inference_types(group: Group) -> None:
    _add_truth(group, "--post_training_quantize", "store the weights in 8 bits")
    _add_truth(group, "--quantize_to_float16", "with --post_training_quantize, in float16 instead")
    for flag, help, unset in (
        ("--inference_type", "the type that operators compute in", "FLOAT"),
        ("--inference_input_type", "the type of the inputs", "that of --inference_type"),
    ):
        group.value(flag, None, help, unset, type=str.upper, choices=list(INFERENCE_TYPES))
    group.value("--mean_values", "A,B", "an integer input means (level - mean) / deviation", "none")
    group.value("--std_dev_values", "A,B", "the deviation for each of --input_arrays", "none")
    for flag, end in (("--default_ranges_min", "lower"), ("--default_ranges_max", "upper")):
        group.value(
            flag, "X", f"the {end} end of each range that is not trained", "none", type=float
        )


def _add_truth(group: Group, flag: str, help: str, unset: str = "false") -> None:
    group.value(flag, "true|false", help, unset, nargs="?", const=True, type=_truth)


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")
