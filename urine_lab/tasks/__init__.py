"""The Lightning modules, and what feeds them."""
