"""What several estimators assume, as the rest of a sentence whose subject is one of them."""

WHOLE = "weights whole slates, and assumes nothing about how their items act together."
ADDITIVE = "assumes that a slate's mean reward is a sum of one part for each slot."
CASCADE = "assumes that an item's reward does not depend on the slots below it."
ALONE = "assumes that an item's reward does not depend on what else is in the slate."
CLASSES = "sorts slates into classes, and assumes that the slates of a class earn alike."
