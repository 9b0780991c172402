"""The league's families of worlds: one generator, and two lists of its settings."""
