"""The published experiments, run through the public functions."""
