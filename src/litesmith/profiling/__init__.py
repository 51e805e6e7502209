"""What a finished file costs to run, and which of its layers cost it."""
