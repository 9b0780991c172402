"""Rewards that come in a table of their own, with a row for each event."""
