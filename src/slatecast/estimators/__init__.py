"""Estimators: a few terms for each request, and a function of their means."""

# Importing a family of estimators enters them in the registry.
from slatecast.estimators import auto, clicks, dr, ips, lips

__all__ = ["auto", "clicks", "dr", "ips", "lips"]
