"""While a compiled function's Python runs, its kernels are written on a tape and not run. Read these in order.

pending     a tensor's memory before its kernel has run
forms       what the tape holds
tape        writing on it, and when it has to be run
pieces      telling whether a stretch of the tape has been seen before
lowering    from such a piece to the kernels that the passes work on
recipes     remembering what a built-in op did, with `describing` and `rebuilding`
shortcuts   using those recipes for ops, backward and the optimizer
frozen      one recipe for the whole function, with `nesting`
"""
