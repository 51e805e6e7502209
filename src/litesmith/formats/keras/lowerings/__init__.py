"""What each of Keras's layers and operators means. `registry` says how to write a lowering."""
