"""Stepping through backward, and checking it. Nothing here changes a result, except a stepper, which is backward."""
