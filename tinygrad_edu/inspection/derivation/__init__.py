"""Backward, written out as code. No rule is described a second time: the code is read off the kernels that it ran.

terms        expressions, and how they become lines
views        a change of layout, as indexing, transposing and reshaping
transcript   listens to the kernels, and knows each tensor as a term
naming       the user's names, made into variables
derivation   the lines of each step, and the function that they make together
comparison   finds the slip in gradients that were derived by hand
"""
