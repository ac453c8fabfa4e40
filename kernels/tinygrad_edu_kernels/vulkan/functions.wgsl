// Mathematics as NumPy does it. WGSL leaves NaN, infinity and arguments outside a domain to the driver, and promises
// few digits for some functions. `x != x` may even be false for NaN, so that is told by the bits. So are
// subnormals, which arithmetic may take for zero.

fn nan() -> f32 { return bits(0x7fc00000u); }
fn infinity() -> f32 { return bits(0x7f800000u); }
fn size_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return size_bits(x) > 0x7f800000u; }
fn is_inf(x: f32) -> bool { return size_bits(x) == 0x7f800000u; }
fn magnitude(x: f32) -> f32 { return bitcast<f32>(size_bits(x)); }
fn ordered(x: f32, y: f32) -> bool { return !(is_nan(x) || is_nan(y)); }
fn keep_nan(x: f32, y: f32) -> f32 { return select(y, nan(), is_nan(x)); }
fn within_one(x: f32, y: f32) -> f32 { return select(y, nan(), size_bits(x) > 0x3f800000u); }

fn f_copysign(x: f32, y: f32) -> f32 { return bitcast<f32>(size_bits(x) | (bitcast<u32>(y) & 0x80000000u)); }
fn f_neg(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u); }

// Floats are in the order of their bits, read as a sign and a size.
fn rank(x: f32) -> i32 { return select(1, -1, bitcast<i32>(x) < 0) * i32(size_bits(x)); }
fn f_lt(x: f32, y: f32) -> bool { return ordered(x, y) && rank(x) < rank(y); }
fn f_le(x: f32, y: f32) -> bool { return ordered(x, y) && rank(x) <= rank(y); }
fn f_eq(x: f32, y: f32) -> bool { return ordered(x, y) && rank(x) == rank(y); }
fn f_maximum(x: f32, y: f32) -> f32 { return select(nan(), select(y, x, f_lt(y, x)), ordered(x, y)); }
fn f_minimum(x: f32, y: f32) -> f32 { return select(nan(), select(y, x, f_lt(x, y)), ordered(x, y)); }

// A subnormal counts units of 2^-149, so from its bits it can be made 2^24 times as large, and then it is normal.
fn is_subnormal(x: f32) -> bool { return size_bits(x) - 1u < 0x7fffffu; }
fn lift(x: f32) -> f32 { return select(1.0, bits(0x4b800000u), is_subnormal(x)); }
fn lifted(x: f32) -> f32 { return select(x, f_copysign(f32(size_bits(x)) * bits(0x01000000u), x), is_subnormal(x)); }
fn f_mul(x: f32, y: f32) -> f32 {
    if !is_subnormal(x) && !is_subnormal(y) { return x * y; }
    return settled(lifted(x) * lifted(y)) / (lift(x) * lift(y));
}
fn f_div(x: f32, y: f32) -> f32 {
    // A GPU multiplies by 1 / y, which for the largest y would be subnormal. So both are made smaller first.
    let shrink = select(1.0, bits(0x3e800000u), size_bits(y) > 0x7e000000u && size_bits(y) < 0x7f800000u && size_bits(x) >= 0x2000000u);
    return settled(settled(lifted(x) * shrink) / settled(lifted(y) * shrink)) * (lift(y) / lift(x));
}
fn settled(x: f32) -> f32 { return bits(bitcast<u32>(x)); }  // The compiler cannot regroup arithmetic across it.
fn f_floor(x: f32) -> f32 { return floor(lifted(x)); }
fn f_ceil(x: f32) -> f32 { return ceil(lifted(x)); }
fn f_sqrt(x: f32) -> f32 { return select(select(sqrt(lifted(x)) / sqrt(lift(x)), x, is_inf(x)), nan(), f_lt(x, 0.0)); }
fn f_exp(x: f32) -> f32 { return keep_nan(x, select(select(exp(x), infinity(), x > 88.72283), 0.0, x < -87.4)); }
fn f_log(x: f32) -> f32 {
    if size_bits(x) == 0u { return -infinity(); }
    if is_nan(x) || bitcast<i32>(x) < 0 { return nan(); }
    if size_bits(x) < 0x800000u { return log(f32(size_bits(x))) - 103.27893; }  // A subnormal counts units of 2^-149.
    return select(select(log(x), near_one(x - 1.0), abs(x - 1.0) < 0.3), x, is_inf(x));
}
fn near_one(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let z = s * s;
    return 2.0 * s * (1.0 + z * (1.0 / 3.0 + z * (0.2 + z * (1.0 / 7.0 + z / 9.0))));
}
fn f_log1p(x: f32) -> f32 { return select(f_log(1.0 + x), near_one(x), abs(x) < 0.3 && !is_nan(x)); }
fn f_log2(x: f32) -> f32 { return f_log(x) * 1.442695041; }
fn f_log10(x: f32) -> f32 { return f_log(x) * 0.434294482; }
fn f_expm1(x: f32) -> f32 {
    let series = x * (1.0 + x / 2.0 * (1.0 + x / 3.0 * (1.0 + x / 4.0 * (1.0 + x / 5.0 * (1.0 + x / 6.0)))));
    return select(f_exp(x) - 1.0, series, abs(x) < 0.25);
}
fn f_pow(x: f32, y: f32) -> f32 {
    if size_bits(y) == 0u || bitcast<u32>(x) == 0x3f800000u || (size_bits(x) == 0x3f800000u && is_inf(y)) { return 1.0; }
    let is_whole = trunc(y) == y && size_bits(y) >= 0x3f800000u;
    let is_edge = size_bits(x) == 0u || is_inf(x);
    if !ordered(x, y) || (bitcast<i32>(x) < 0 && !is_edge && !is_whole) { return nan(); }
    let exponent = y * f_log(magnitude(x));
    var size = f_exp(exponent);
    if is_edge {
        size = select(0.0, infinity(), is_inf(x) == (bitcast<i32>(y) > 0));
    } else if abs(y) <= 128.0 && (y > 0.0 || abs(exponent) < 87.0) && size_bits(x) >= 0x800000u {
        size = f_exp((abs(y) - trunc(abs(y))) * f_log(abs(x)));
        var base = abs(x);  // The whole part goes by squaring, which keeps 3 ** 2 exact.
        for (var left = u32(abs(y)); left > 0u; left >>= 1u) { size *= select(1.0, base, (left & 1u) == 1u); base *= base; }
        size = select(size, 1.0 / size, y < 0.0);
    }
    return select(size, f_copysign(size, x), abs(y) < 16777216.0 && abs(y % 2.0) == 1.0);
}
fn whole_power(x: i64, y: i64) -> i64 {
    var result = 1li;
    var base = x;
    for (var left = y; left > 0li; left >>= 1u) { result *= select(1li, base, (left & 1li) == 1li); base *= base; }
    return result;
}
// A float is `digits_of(x)` times 2 to the `power_of(x) - 150`.
fn digits_of(x: f32) -> u32 { return (size_bits(x) & 0x7fffffu) | (u32(size_bits(x) >= 0x800000u) << 23u); }
fn power_of(x: f32) -> u32 { return max(size_bits(x) >> 23u, 1u); }
fn f_fmod(x: f32, y: f32) -> f32 {  // Long division, which is exact.
    if !ordered(x, y) || is_inf(x) || size_bits(y) == 0u { return nan(); }
    if size_bits(x) < size_bits(y) { return x; }
    var rest = digits_of(x) % digits_of(y);
    for (var power = power_of(x); power > power_of(y); power--) { rest = 2u * rest % digits_of(y); }
    return f_copysign(f32(rest) * 1.1920929e-7 * bitcast<f32>(power_of(y) << 23u), x);
}
fn f_hypot(x: f32, y: f32) -> f32 {
    if is_inf(x) || is_inf(y) { return infinity(); }
    let large = f_maximum(magnitude(x), magnitude(y));
    let ratio = f_div(f_minimum(magnitude(x), magnitude(y)), large);
    return select(large * sqrt(1.0 + ratio * ratio), 0.0, size_bits(large) == 0u);
}

// The sine of x and so many quarter turns. Of x times 2 / pi, only the last two whole bits and the fraction matter. So
// x's digits are multiplied by just the 64 bits of 2 / pi that reach those (Payne and Hanek).
fn turned(x: f32, quarters: i32) -> f32 {
    var two_over_pi = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u);
    let first = max(power_of(x), 120u) - 120u;
    let leading = (u64(two_over_pi[first / 32u]) << 32u) | u64(two_over_pi[first / 32u + 1u]);
    let window = (leading << (first % 32u)) | (u64(two_over_pi[first / 32u + 2u]) >> (32u - first % 32u));
    let product = select(1lu, 0lu - u64(whole(1u, 0u)), x < 0.0) * u64(digits_of(x)) * window;
    let turns = select((product + (1lu << 61u)) >> 62u, 0lu, abs(x) < 0.75);
    let r = select(f32(i64(product - (turns << 62u))) * 3.40612158e-19, x, abs(x) < 0.75);  // Pi / 2, over 2^62.
    let z = r * r;
    let sine = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z / 362880.0)));
    let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z / 3628800.0))));
    let quarter = i32(turns) + quarters;
    let size = select(sine, cosine, (quarter & 1) == 1);
    return select(select(size, -size, (quarter & 2) == 2), nan(), size_bits(x) >= 0x7f800000u);
}
fn f_sin(x: f32) -> f32 { return turned(x, 0); }
fn f_cos(x: f32) -> f32 { return turned(x, 1); }
fn f_tan(x: f32) -> f32 { return f_sin(x) / f_cos(x); }
fn f_atan2(y: f32, x: f32) -> f32 {
    var t = f_div(f_minimum(magnitude(x), magnitude(y)), f_maximum(magnitude(x), magnitude(y)));
    t = select(t, f32(size_bits(x) != 0u), size_bits(x) == size_bits(y));
    for (var halvings = 0; halvings < 2; halvings++) { t /= 1.0 + sqrt(1.0 + t * t); }
    let z = t * t;
    var angle = 4.0 * t * (1.0 + z * (-1.0 / 3.0 + z * (0.2 + z * (-1.0 / 7.0 + z / 9.0))));
    angle = select(angle, 1.570796327 - angle, size_bits(y) > size_bits(x));
    angle = select(angle, 3.141592654 - angle, bitcast<i32>(x) < 0);
    return select(nan(), f_copysign(angle, y), ordered(x, y));
}
fn f_atan(x: f32) -> f32 { return f_atan2(x, 1.0); }
fn f_asin(x: f32) -> f32 { return within_one(x, f_atan2(x, sqrt((1.0 - x) * (1.0 + x)))); }
fn f_acos(x: f32) -> f32 { return within_one(x, f_atan2(sqrt((1.0 - x) * (1.0 + x)), x)); }
fn f_sinh(x: f32) -> f32 { return 0.5 * (f_expm1(x) - f_expm1(-x)); }
fn f_cosh(x: f32) -> f32 { return 0.5 * (f_exp(x) + f_exp(-x)); }
fn f_tanh(x: f32) -> f32 {
    let e = f_expm1(-2.0 * abs(x));
    return f_copysign(e / (e + 2.0), x);
}
fn f_asinh(x: f32) -> f32 {
    let moderate = f_log1p(abs(x) + x * (x / (1.0 + f_hypot(x, 1.0))));
    return f_copysign(select(moderate, f_log(abs(x)) + 0.693147181, abs(x) > 1e9), x);
}
fn f_acosh(x: f32) -> f32 { return select(f_log(x + f_sqrt(x - 1.0) * f_sqrt(x + 1.0)), f_asinh(x), x > 1e9); }
fn f_atanh(x: f32) -> f32 { return within_one(x, 0.5 * (f_log1p(x) - f_log1p(-x))); }

// Abramowitz and Stegun's 7.1.26, within 1.5e-7 of the true value; near zero, the series.
fn f_erfc(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.3275911 * abs(x));
    let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * f_exp(-x * x);
    return select(tail, 2.0 - tail, x < 0.0);
}
fn f_erf(x: f32) -> f32 {
    let z = x * x;
    let series = 1.128379167 * x * (1.0 + z * (-1.0 / 3.0 + z * (0.1 + z * (-1.0 / 42.0 + z / 216.0))));
    return select(f_copysign(1.0 - f_erfc(abs(x)), x), series, abs(x) < 0.4);
}
