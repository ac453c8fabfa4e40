"""Arrays without gradients: dtypes, devices, storage, layouts and the primitives that kernels supply."""
