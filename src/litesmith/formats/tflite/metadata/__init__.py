"""TFLITE_METADATA: what a model's inputs and outputs mean, for libraries such as MediaPipe Tasks.

It is a flatbuffer of its own inside the model, and names files in the appended zip archive. In
memory it is a document: dicts and lists in the JSON form that flatc prints.
"""

ENTRY_NAME = b"TFLITE_METADATA"
