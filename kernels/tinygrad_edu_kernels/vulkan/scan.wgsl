// A scan, such as a running sum. One thread walks a stretch of each row, and goes on from where the last dispatch stopped.
fn combine(v0: $type, v1: $type) -> $type {
    $combine
    return result;
}

@compute @workgroup_size(64)
fn main(thread: Thread) {
    let row = position_of(thread);
    if row >= words[1] { return; }
    let starts = vec2u(locate(argument(0u), 0u, row), locate(argument(0u), 1u, row));
    for (var step = argument(1u); step < argument(2u); step++) {
        var total = load1(starts[1] + step * argument(4u));
        if step > 0u { total = combine(load0(starts[0] + (step - 1u) * argument(3u)), total); }
        store(starts[0] + step * argument(3u), total);
    }
}
