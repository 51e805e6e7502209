"""StableHLO, as JAX writes it: exported functions, modules, and the calls in a SavedModel."""
