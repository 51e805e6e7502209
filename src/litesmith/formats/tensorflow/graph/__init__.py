"""TensorFlow's nodes as one graph, with calls inlined and control flow recovered."""
