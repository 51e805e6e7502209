"""From a program to the bytes of a .tflite file, or to C code."""
