"""`tinygrad-edu bench --device cuda`: this engine against cuBLAS, cuDNN and PyTorch's steps, on one GPU in one run."""
