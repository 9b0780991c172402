"""Bringing the rows of each key together, in bounded memory."""
