"""Programs that torch.export has saved as .pt2 archives. Reading them imports no torch."""
