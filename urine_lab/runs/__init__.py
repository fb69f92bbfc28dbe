"""One run, from training to its record; and the bundle that holds its model."""
