"""The learned scoring policy: a bilinear model of context and item."""
