"""The stages of a compilation, in order."""
