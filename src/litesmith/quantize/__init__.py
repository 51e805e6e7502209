"""IR to IR in fewer bits: smaller weights, integer kernels, and integer inputs and outputs."""
