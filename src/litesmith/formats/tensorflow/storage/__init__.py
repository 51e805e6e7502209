"""TensorFlow's files: protobuf messages, tensors and checkpoints."""
