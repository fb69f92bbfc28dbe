"""Statistics, tables, figures and the page of a study."""
