"""Derives the decoder's table from what nvdisasm prints. docs/sass.md describes the method."""
