"""Runs a piece of the tape: kernel by kernel at first, and from its plan once it has come round again."""
