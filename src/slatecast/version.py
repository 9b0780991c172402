"""The release. It stands alone, as the package's root imports the workflows that record it."""

__version__ = "0.3.0"
