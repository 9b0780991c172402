"""The Spark engine. It uses only DataFrames and `mapInArrow`, as Spark Connect requires."""
