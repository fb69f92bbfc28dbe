"""The augmentation operations and their two back ends."""
