"""The MLflow mirror of a study's records."""
