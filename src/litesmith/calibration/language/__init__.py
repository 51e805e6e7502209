"""Quantizes a language model's weights, and measures the cost, with one layer in memory."""
