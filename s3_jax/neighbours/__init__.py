"""k-nearest-neighbour search by cosine similarity."""
