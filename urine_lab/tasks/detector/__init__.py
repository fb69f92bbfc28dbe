"""The RetinaNet detector."""
