"""Engines run a job over every batch of a log. No formula lives here."""
