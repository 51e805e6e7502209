"""From the bytes of a .tflite file to the IR."""
