// A workgroup computes a 16 x 16 tile of C. Its threads load one tile of A and one of B into the workgroup's own memory,
// and each then reads a row and a column from there. Every element that was loaded is used 16 times.
var<workgroup> tile_a: array<array<$type, 16>, 16>;
var<workgroup> tile_b: array<array<$type, 16>, 16>;

fn times(v0: $type, v1: $type) -> $type {
    $combine
    return result;
}

@compute @workgroup_size(256)
fn main(thread: Thread) {
    let m = argument(1u);
    let n = argument(2u);
    let first = argument(3u);  // This dispatch does the stretch of k from `first` to `last`.
    let last = argument(4u);
    let across = (n + 15u) / 16u;
    let tiles = across * ((m + 15u) / 16u);
    let matrix = group_of(thread) / tiles;
    let y = thread.lane / 16u;
    let x = thread.lane % 16u;
    let row = group_of(thread) % tiles / across * 16u + y;
    let column = group_of(thread) % across * 16u + x;
    let a = locate(argument(0u), 0u, matrix) + row * argument(5u);
    let b = locate(argument(0u), 1u, matrix) + column * argument(8u);
    var total = $type();
    for (var k = first; k < last; k += 16u) {
        tile_a[y][x] = $type();
        tile_b[y][x] = $type();
        if row < m && k + x < last { tile_a[y][x] = load1(a + (k + x) * argument(6u)); }
        if column < n && k + y < last { tile_b[y][x] = load2(b + (k + y) * argument(7u)); }
        workgroupBarrier();  // Both tiles are whole before anyone reads them.
        for (var i = 0u; i < 16u; i++) { total += times(tile_a[y][i], tile_b[i][x]); }
        workgroupBarrier();  // All have read before the next tiles come.
    }
    if row < m && column < n && group_of(thread) * 256u < words[1] {
        let place = (matrix * m + row) * n + column;
        if first > 0u { total += load0(place); }
        store(place, as_$type(total));
    }
}
