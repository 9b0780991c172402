"""A model of how users read a ranking, which separates an item's appeal from its slot."""
