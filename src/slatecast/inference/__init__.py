"""From a tally to estimates, intervals, diagnostics and a decision."""
