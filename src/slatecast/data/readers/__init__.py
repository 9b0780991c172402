"""A reader for each format. All give a `Source`."""
