"""The functions that write a definition and build it."""
