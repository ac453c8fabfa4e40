"""The kernels of tinygrad-edu. They take raw addresses and strides, and import nothing from the engine."""
