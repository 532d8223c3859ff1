"""Races Tulle against the libraries that are installed: the engine of `tulle bench`."""
