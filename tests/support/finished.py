"""Small .tflite files that no pass has seen."""

import flatbuffers

from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model
from litesmith.program import build_program
from support import litert


def saved(path, graph=None, **graphs):
    """One graph as `serving_default`, or several by their signatures."""
    with path.open("w+b") as file:
        write(build_program(Model(graphs or {"serving_default": graph})), file)
    return path


def edit(path, change):
    root = litert.unpacked(path)
    change(root)
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path
