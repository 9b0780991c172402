"""Figures, drawn from plain results."""
