"""Feature extraction, caching and selection."""
