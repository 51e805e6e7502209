"""The layers by which Keras 2 puts TensorFlow's functions into a graph."""
