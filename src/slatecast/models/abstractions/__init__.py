"""Abstractions: the classes of slates by which LIPS weights (Kiyohara, Nomura and Saito, 2024)."""
