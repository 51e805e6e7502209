"""The command line's grammar."""

from __future__ import annotations

import argparse

from litesmith import __version__
from litesmith.cli import tflite_convert


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="litesmith", description="Compile models to lean .tflite files, without TensorFlow."
    )
    parser.add_argument("--version", action="version", version=f"litesmith {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    convert = commands.add_parser("convert", help="write a .tflite file", allow_abbrev=False)
    _add_model(convert)
    convert.add_argument(
        "-o",
        "--output",
        metavar="OUT.tflite|OUT.litertlm|OUT.h|OUT.cc",
        help="by default, the model's name with .tflite; OUT.litertlm is a language model for "
        "LiteRT-LM, OUT.h is a C header, and OUT.cc writes a C source and its header",
    )
    convert.add_argument(
        "--fast-math", action="store_true", help="also apply rewrites that only approximate"
    )
    add = convert.add_argument
    add("--quantize", choices=("fp16", "dynamic", "int8", "int16x8", "int4"), help="use fewer bits")
    add("--calibration", metavar="FILE.npz", help="samples, a folder of them, or a text to read")
    add("--io-type", metavar="int8|uint8|int16", help="for inputs and outputs; or two, as IN,OUT")
    add("--keep-float", action="append", default=[], metavar="PATTERN", help="layers to leave out")
    add("--layer-mode", action="append", default=[], metavar="PATTERN=MODE", help="for some layers")
    add("--integer-only", action="store_true", help="refuse to leave any operator float")
    add("--per-tensor", action="store_true", help="give weights one scale, not one by channel")
    add("--max-error", type=float, metavar="E", help="step the worst layers back until it holds")
    add("--rnn", choices=("while", "unroll", "fused"), default="while", help="the form of loops")
    add("--allow-custom-ops", action="store_true", help="write unknown operators as custom ones")
    _add_target(convert)
    add("--keep-names", action="store_true", help="keep inner tensors' names for a microcontroller")
    add("--max-flash", metavar="BYTES", help="fail if the model is larger, such as 250kB")
    add("--max-arena", metavar="BYTES", help="fail if the activations need more, such as 64KiB")
    add("--labels", action="append", metavar="[OUTPUT=]FILE", help="class names, one on each line")
    add("--normalize", metavar="MEAN,STD", help="record that the input is (pixel - MEAN) / STD")
    add("--metadata", metavar="FILE.json", help="any TFLite metadata, with its files beside it")
    add("--verify", action="store_true", help="compare the result's answers with the source's")
    _add_checking(convert)
    add("--report", metavar="FILE.json|FILE.html", help="write a report, on success and on failure")
    add("--no-optimize", action="store_true", help="run only the passes that LiteRT needs")
    add("--disable", action="append", metavar="NAME", help="skip a pass or a rule; may be repeated")
    add("--why", action="append", metavar="RULE", help="print where a rule nearly applied")
    add("--dump-ir", metavar="DIR", help="write the IR after each pass")

    verify = commands.add_parser("verify", help="check a converted model", allow_abbrev=False)
    _add_model(verify)
    verify.add_argument("converted", metavar="CONVERTED.tflite")
    _add_target(verify, default="litert")
    _add_checking(verify)

    transform = commands.add_parser(
        "transform", help="write a cleaner GraphDef", allow_abbrev=False
    )
    _add_model(transform, "a SavedModel, GraphDef or checkpoint")
    transform.add_argument("-o", "--output", required=True, metavar="OUT.pb|OUT.pbtxt")
    transform.add_argument(
        "--pass",
        action="append",
        dest="passes",
        metavar="NAME[:KEY=VALUE]",
        help="run exactly these passes, in order, instead of the inference pipeline",
    )

    inspect = commands.add_parser("inspect", help="describe a model", allow_abbrev=False)
    _add_model(inspect)
    _add_plugin(inspect)
    add = inspect.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="for programs")
    add("--ir", action="store_true", help="the IR as read, before any pass")
    add("--dot", action="store_true", help="the nodes for Graphviz, with the dynamic ones shaded")

    tflite_convert.add_flags(
        commands.add_parser("tflite_convert", help="take that tool's flags", allow_abbrev=False)
    )
    commands.add_parser("passes", help="list the passes and their rules").set_defaults(debug=False)
    return parser


def _add_target(command: argparse.ArgumentParser, default: str | None = None) -> None:
    add = command.add_argument
    targets = ("litert", "tflite-2.14", "micro", "gpu")
    add("--target", choices=targets, default=default, help="the runtime")
    add("--allow-cpu-fallback", action="store_true", help="run on the CPU what the GPU cannot")


def _add_checking(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--channels-last", action="store_true", help="ONNX and PyTorch images go in and out as NHWC"
    )
    add(
        "--data",
        metavar="FILE.npz",
        help="the inputs or text to verify on, and to measure errors on",
    )
    add("--tolerance", type=float, metavar="E", help="as a share of an output's largest value")
    _add_plugin(command)


def _add_plugin(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--plugin", action="append", default=[], metavar="FILE.py", help="your own lowerings")


def _add_model(
    command: argparse.ArgumentParser,
    kinds: str = "",
) -> None:
    add = command.add_argument
    if kinds:
        add("model", metavar="MODEL", help=kinds)
    else:
        any_model = "a file or folder, recognised by content; or several, each as SIGNATURE=MODEL"
        add("model", metavar="MODEL", nargs="+", help=any_model)
        add(
            "--context", metavar="N", help="a language model's longest text; 4096 tokens by default"
        )
        add("--prefill", metavar="N,M", help="the chunks in which it reads; 16,128 by default")
    add("--signature", action="append", metavar="KEY", help="only this one; may be repeated")
    add("--debug", action="store_true", help="show the traceback behind an error")
    add("--tags", metavar="A,B", help="the meta graph, if the SavedModel has several")
    add("--inputs", metavar="A,B", help="cut the graph at these tensors")
    add("--outputs", metavar="X,Y:1", help="compute these tensors")
    add(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,224,224,3",
        help="an input's shape; ? or a name is a dynamic size, and `--shape x=` makes x a scalar",
    )
