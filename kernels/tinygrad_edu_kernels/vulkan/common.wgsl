// What every shader shares. Buffers are plain words, since one buffer may hold tensors of several dtypes.

// Word 0 is zero, word 1 the number of threads, then a shader's own arguments, its arrays' offsets, and its nests.
@group(0) @binding(0) var<storage, read> words: array<u32>;
fn argument(number: u32) -> u32 { return words[2u + number]; }

// A dispatch has at most 65,535 workgroups along an axis, so a long one is folded into rows.
struct Thread {
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
}
fn group_of(thread: Thread) -> u32 { return thread.group.y * thread.groups.x + thread.group.x; }
fn position_of(thread: Thread) -> u32 { return group_of(thread) * 64u + thread.lane; }

// A nest is its number of dimensions, their sizes, and then each array's strides.
fn locate(nest: u32, which: u32, position: u32) -> u32 {
    let ndim = words[nest];
    var left = position;
    var offset = 0u;
    for (var dim = ndim; dim > 0u; dim--) {
        offset += left % words[nest + dim] * words[nest + (which + 1u) * ndim + dim];
        left /= words[nest + dim];
    }
    return offset;
}

// WGSL has no small integers. They are computed as i32, and wrapped after each step.
alias int64 = i64;
alias int32 = i32;
alias int16 = i32;
alias int8 = i32;
alias uint8 = i32;
alias float32 = f32;
alias float64 = f32;  // Only a Python number, on its way to another dtype.
fn as_bool(x: bool) -> bool { return x; }
fn as_int64(x: i64) -> i64 { return x; }
fn as_int32(x: i32) -> i32 { return x; }
fn as_int16(x: i32) -> i32 { return (x << 16u) >> 16u; }
fn as_int8(x: i32) -> i32 { return (x << 24u) >> 24u; }
fn as_uint8(x: i32) -> i32 { return x & 255; }
fn as_float32(x: f32) -> f32 { return x; }
fn as_float64(x: f32) -> f32 { return x; }

// A constant may not be NaN or infinite, and a driver may fold `x * 0`. So constants are hidden from the compiler.
fn bits(pattern: u32) -> f32 { return bitcast<f32>(pattern | words[0]); }
fn whole(low: u32, high: u32) -> i64 { return i64(u64(low | words[0]) | (u64(high) << 32u)); }
