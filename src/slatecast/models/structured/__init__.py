"""The reward model behind `auto`: it learns which effects matter, and knows its own error."""
