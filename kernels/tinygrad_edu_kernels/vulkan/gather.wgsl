@compute @workgroup_size(64)
fn main(thread: Thread) {
    let position = position_of(thread);
    if position >= words[1] { return; }
    let index = u32(load1(locate(argument(0u), 0u, position)));
    store(position, load2(locate(argument(0u), 1u, position) + index * argument(1u)));
}
