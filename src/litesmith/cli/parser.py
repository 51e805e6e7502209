"""The commands, with their usage and examples. Their flags are in `flags.py`."""

from __future__ import annotations

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from litesmith import __version__
from litesmith.cli import flags


class Command(NamedTuple):
    name: str
    summary: str
    operands: str  # as the usage line shows them
    add_flags: Callable[[ArgumentParser], None]
    examples: tuple[str, ...]  # what follows the command's name


COMMANDS = (
    Command(
        "convert",
        "compile a model to a .tflite or .litertlm file, or to C",
        "MODEL [-o OUT] [options]",
        flags.add_convert,
        (
            "model.onnx -o model.tflite --verify",
            "saved_model --shape image=1,224,224,3 --report report.html",
            "model.pt2 --quantize int8 --calibration samples.npz",
            "model.keras -o model.h --max-arena 64KiB",
            "Qwen3-0.6B -o chat.litertlm --quantize dynamic",
        ),
    ),
    Command(
        "run",
        "run a converted model, and show or save its outputs",
        "MODEL [options]",
        flags.add_run,
        (
            "model.tflite",
            "model.tflite --data samples.npz -o outputs.npz",
            'chat.litertlm --prompt "Why is the sky blue?"',
        ),
    ),
    Command(
        "profile",
        "measure a converted model's time and memory, or compare two",
        "MODEL [OTHER] [options]",
        flags.add_profile,
        ("model.tflite", "float.tflite int8.tflite --threads 4", "model.tflite --json"),
    ),
    Command(
        "verify",
        "check that a converted model gives its source's answers",
        "MODEL CONVERTED [options]",
        flags.add_verify,
        ("model.onnx model.tflite", "saved_model model.tflite --data samples.npz --tolerance 0.01"),
    ),
    Command(
        "inspect",
        "describe a model, and say what of it would not convert",
        "MODEL [options]",
        flags.add_inspect,
        ("saved_model", "model.tflite --json"),
    ),
    Command(
        "transform",
        "freeze and clean a TensorFlow graph, and write a GraphDef",
        "MODEL -o OUT [options]",
        flags.add_transform,
        ("saved_model -o frozen.pb", "graph.pb -o head.pbtxt --inputs features --outputs logits"),
    ),
    Command(
        "tflite_convert",
        "convert with the flags of TensorFlow's tflite_convert",
        "SOURCE_FLAG PATH --output_file PATH [options]",
        flags.add_tflite_convert,
        ("--saved_model_dir saved_model --output_file model.tflite",),
    ),
    Command(
        "passes",
        "list the compiler's passes and their rules",
        "",
        lambda command: command.set_defaults(debug=False),
        ("",),
    ),
)
_EPILOG = """\
examples:
  litesmith convert model.onnx -o model.tflite
  litesmith run model.tflite
  litesmith profile model.tflite

`litesmith COMMAND --help` lists a command's flags. The exit code is 0 for
success, 1 for a failure, 2 for wrong usage, and 3 if verified answers differ."""


# argparse makes a formatter for each flag that is added. Without a width, it would import shutil.
_WHILE_BUILDING = partial(RawDescriptionHelpFormatter, width=80)


def build_parser(arguments: Sequence[str] = ()) -> ArgumentParser:
    """If the arguments start with a command, the parser has only that one."""
    named = [each for each in COMMANDS if each.name in arguments[:1]]
    parser = ArgumentParser(
        prog="litesmith",
        description="Compile trained models to lean LiteRT files, without their frameworks.",
        epilog=_EPILOG,
        formatter_class=_WHILE_BUILDING,
    )
    parser.add_argument("--version", action="version", version=f"litesmith {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    for each in named or COMMANDS:
        examples = (f"  litesmith {each.name} {example}".rstrip() for example in each.examples)
        command = commands.add_parser(
            each.name,
            help=each.summary,
            usage=f"%(prog)s {each.operands}".rstrip(),
            description=f"{each.summary[0].upper()}{each.summary[1:]}.",
            epilog="\n".join(["examples:", *examples]),
            formatter_class=_WHILE_BUILDING,
            allow_abbrev=False,
        )
        each.add_flags(command)
        command.formatter_class = RawDescriptionHelpFormatter
    parser.formatter_class = RawDescriptionHelpFormatter
    return parser
