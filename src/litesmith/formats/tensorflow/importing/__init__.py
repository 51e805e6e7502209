"""From the graph of nodes to the IR."""
