"""From the files that Keras saves to a tree of layers with their weights."""
