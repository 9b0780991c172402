"""The parts of a result, worked out from a tally. `conclusion` puts them together."""
