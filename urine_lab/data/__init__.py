"""Readers, the table of images and objects, splits and crops."""
