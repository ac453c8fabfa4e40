"""Each pass takes the kernels of a step and returns better ones. `order.py` runs them in turn."""
