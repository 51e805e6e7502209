"""The functions of `keras.ops`, as Keras 3 computes them on its TensorFlow back end."""
