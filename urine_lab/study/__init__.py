"""Planning, resuming and searching."""
