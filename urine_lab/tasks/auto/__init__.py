"""model=auto: several classifiers of crops, tried on folds of the training data."""
