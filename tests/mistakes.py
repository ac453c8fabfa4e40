"""For each exercise, answers that learners typically give, and what the check must say of them."""


def slice_with_the_new_stride(shape, strides, offset, dim, start, stop, step):
    shape[dim], strides[dim] = len(range(start, stop, step)), strides[dim] * step
    return shape, strides, offset + start * strides[dim]


def slice_rounding_down(shape, strides, offset, dim, start, stop, step):
    offset += start * strides[dim]
    shape[dim], strides[dim] = (stop - start) // step, strides[dim] * step
    return shape, strides, offset


def breadth_first(root, inputs_of):
    order = [root]
    for node in order:
        order += [source for source in dict.fromkeys(inputs_of(node)) if source not in order]
    return order


def recursive_order(root, inputs_of):
    done = {}

    def visit(node):
        if node not in done:
            for source in inputs_of(node):
                visit(source)
            done[node] = None

    visit(root)
    return list(done)[::-1]


def update_of_a_copy(parameter, grad, state, lr, momentum):
    parameter = parameter - lr * grad


def update_that_forgets(parameter, grad, state, lr, momentum):
    parameter -= lr * (momentum * state.get("velocity", 0) + grad)


MISTAKES = {
    "slicing": [(slice_with_the_new_stride, "must give the offset"), (slice_rounding_down, "must give the shape")],
    "ordering": [(breadth_first, "has to wait for"), (recursive_order, "too deep for recursion")],
    "tanh_rule": [
        (lambda ctx, dy: 1 - ctx.saved_tensors[0] ** 2, "multiply it by dy"),
        (lambda ctx, dy: dy * (1 - ctx.saved_tensors[0].tanh() ** 2), "must be"),
    ],
    "momentum": [(update_of_a_copy, "in place"), (update_that_forgets, "step 2.*`state`")],
}
