"""The chance that a policy gives to a slate, a prefix or a slot, and drawing from it."""
