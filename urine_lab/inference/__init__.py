"""Applying a trained model to new photos."""
