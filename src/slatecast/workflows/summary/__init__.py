"""From a tally to a result."""
