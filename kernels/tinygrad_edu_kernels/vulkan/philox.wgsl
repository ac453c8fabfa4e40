// Philox4x32-10, bit for bit as in philox.py. Each thread turns one counter into four words.
@compute @workgroup_size(64)
fn main(thread: Thread) {
    let position = position_of(thread);
    if position >= words[1] { return; }
    let counter = u64(load1(1u) + whole(argument(0u), argument(1u))) + u64(position);
    var key = vec2u(u32(u64(load1(0u))), u32(u64(load1(0u)) >> 32u));
    var x = vec4u(u32(counter), u32(counter >> 32u), 0u, 0u);
    for (var turn = 0; turn < 10; turn++) {
        let first = u64(x[0]) * 0xD2511F53lu;
        let second = u64(x[2]) * 0xCD9E8D57lu;
        x = vec4u(u32(second >> 32u) ^ x[1] ^ key[0], u32(second), u32(first >> 32u) ^ x[3] ^ key[1], u32(first));
        key += vec2u(0x9E3779B9u, 0xBB67AE85u);
    }
    for (var word = 0u; word < 4u; word++) { store(4u * position + word, bitcast<i32>(x[word])); }
}
