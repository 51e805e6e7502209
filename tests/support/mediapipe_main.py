"""Runs in MediaPipe's environment. Takes jobs as JSON on standard input, and writes the results."""

import json
import sys
from pathlib import Path

import mediapipe as mp
import numpy as np
from mediapipe.tasks.metadata import metadata_schema_py_generated as metadata_schema
from mediapipe.tasks.python import text, vision


def image(pixels):
    return mp.Image(mp.ImageFormat.SRGB, np.array(pixels, np.uint8))


def scores(categories):
    return {each.category_name or str(each.index): each.score for each in categories}


def classify(model, pixels):
    """For each output, the scores by label, the best first."""
    with vision.ImageClassifier.create_from_model_path(model) as task:
        return [scores(head.categories) for head in task.classify(image(pixels)).classifications]


def segment(model, pixels):
    """The label of each pixel."""
    options = vision.ImageSegmenterOptions(mp.tasks.BaseOptions(model), output_category_mask=True)
    with vision.ImageSegmenter.create_from_options(options) as task:
        result = task.segment(image(pixels))
        return np.array(task.labels)[result.category_mask.numpy_view().squeeze()].tolist()


def detect(model, pixels):
    with vision.ObjectDetector.create_from_model_path(model) as task:
        return [scores(each.categories) for each in task.detect(image(pixels)).detections]


def classify_text(model, words):
    with text.TextClassifier.create_from_model_path(model) as task:
        return [scores(head.categories) for head in task.classify(words).classifications]


def parse(file):
    """A file that holds only metadata, as MediaPipe's generated schema reads it."""
    return plain(metadata_schema.ModelMetadataT.InitFromPackedBuf(Path(file).read_bytes()))


def plain(value):
    if isinstance(value, list | np.ndarray):
        return [plain(each) for each in value]
    if hasattr(value, "Pack"):
        return {name: plain(each) for name, each in vars(value).items() if each is not None}
    if isinstance(value, np.generic):
        return value.item()
    return value.decode() if isinstance(value, bytes) else value


def enums(*names):
    classes = {name: vars(getattr(metadata_schema, name)) for name in names}
    return {name: {k: v for k, v in each.items() if k[0] != "_"} for name, each in classes.items()}


def outcome(function, *arguments):
    try:
        return globals()[function](*arguments)
    except (RuntimeError, ValueError, NotImplementedError, FileNotFoundError) as error:
        return f"it fails: {error}"


if __name__ == "__main__":
    results = {name: outcome(*job) for name, job in json.load(sys.stdin).items()}
    Path(sys.argv[1]).write_text(json.dumps(results))
