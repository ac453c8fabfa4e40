"""`tinygrad-edu verify`: every kernel of every backend, against NumPy in float64."""
