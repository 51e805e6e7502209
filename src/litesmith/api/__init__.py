"""The public functions: each orders the stages of one job."""

# NumPy loads a few milliseconds sooner from here than from nine imports deep, where CPython keeps
# allocating and freeing a piece of its stack.
import numpy  # noqa: F401
