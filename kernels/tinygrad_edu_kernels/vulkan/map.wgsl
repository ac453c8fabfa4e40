// An elementwise op: one thread for each element of the output.
@compute @workgroup_size(64)
fn main(thread: Thread) {
    let position = position_of(thread);
    if position >= words[1] { return; }
    let nest = argument(0u);
    $element
    store(locate(nest, 0u, position), result);
}
