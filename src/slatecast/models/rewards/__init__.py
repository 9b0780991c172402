"""The model of the reward, which `auto`, `dm` and the doubly robust estimators share."""
