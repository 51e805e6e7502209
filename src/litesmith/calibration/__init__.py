"""Runs a model on samples: to find its tensors' ranges, and to measure what quantizing costs."""
