"""Planning, running and resuming a study."""
