"""Running games: the arena, training and evaluation, and the parts that they are assembled from."""
