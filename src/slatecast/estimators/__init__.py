"""Estimators: a few terms for each request, and a function of their means."""
