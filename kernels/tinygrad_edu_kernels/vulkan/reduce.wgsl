// One level of a reduction. A result is split into `parts`, each thread combines the few elements of one part, and the
// next level combines the parts. Such a tree keeps a float32 sum accurate, and no loop long enough for a driver to stop.
fn combine(v0: $type, v1: $type) -> $type {
    $combine
    return result;
}

@compute @workgroup_size(64)
fn main(thread: Thread) {
    if position_of(thread) >= words[1] { return; }
    let kept = argument(0u);
    let reduced = argument(1u);
    let parts = argument(2u);
    let part = position_of(thread) % parts;
    let position = position_of(thread) / parts;
    var total: $type;
    for (var step = part; step < argument(3u); step += parts) {
        $element
        total = select(combine(total, result), result, step == part);
    }
    store(select(position_of(thread), locate(kept, 0u, position), parts == 1u), total);
}
