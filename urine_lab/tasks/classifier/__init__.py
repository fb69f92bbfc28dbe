"""The fine-tuned classifier of crops."""
