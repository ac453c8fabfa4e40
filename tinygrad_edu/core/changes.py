"""Counts changes to modules, optimizers and what tensors point at.

While the count stands still, a compiled function need not look at each of them to know that it is still valid.
"""

count = 0
