// Only entries of one row can name the same place, so one thread walks a stretch of each row, in order.
fn combine(v0: $type, v1: $type) -> $type {
    $combine
    return result;
}

@compute @workgroup_size(64)
fn main(thread: Thread) {
    let row = position_of(thread);
    if row >= words[1] { return; }
    let starts = vec3u(locate(argument(0u), 0u, row), locate(argument(0u), 1u, row), locate(argument(0u), 2u, row));
    for (var step = argument(1u); step < argument(2u); step++) {
        let place = starts[0] + u32(load1(starts[1] + step * argument(4u))) * argument(3u);
        store(place, combine(load0(place), load2(starts[2] + step * argument(5u))));
    }
}
