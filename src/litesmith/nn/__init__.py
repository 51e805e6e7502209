"""Layers and mathematical functions, built from the operators, in no framework's terms."""
