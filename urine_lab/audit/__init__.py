"""Checks of a data set, which tell whether to trust a result on it."""
