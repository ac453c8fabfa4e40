"""Looking at the graph and at backward. Nothing here changes a result, except a stepper, which is backward."""
