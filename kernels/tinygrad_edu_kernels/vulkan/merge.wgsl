// One pass of a merge sort: a binary search counts what goes before an element in the other run.
fn less(v0: $type, v1: $type) -> bool {
    $combine
    return result;
}

fn entry(row: u32, column: u32) -> u32 { return select(u32(load1(row + column)), column, argument(1u) == 1u); }

@compute @workgroup_size(64)
fn main(thread: Thread) {
    let position = position_of(thread);
    if position >= words[1] { return; }
    let length = argument(0u);
    let width = argument(1u);
    let column = position % length;
    let row = position - column;
    let pair = column - column % (2u * width);
    let in_left = column < pair + width;
    let other = select(pair, min(pair + width, length), in_left);
    let mine = load2(row + entry(row, column));
    var low = other;
    var high = min(other + width, length);
    while low < high {
        let middle = (low + high) / 2u;
        let theirs = load2(row + entry(row, middle));
        if select(!less(mine, theirs), less(theirs, mine), in_left) { low = middle + 1u; } else { high = middle; }
    }
    store(row + pair + column % width + (low - other), i64(entry(row, column)));
}
