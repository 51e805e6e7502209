"""From a compiled model to the bytes of a .tflite file, or to a C header."""
