"""Single PTX instructions, on random bits and on edge values: the simulator must give a real GPU's bits."""

import numpy as np
import pytest

from tinygrad_edu_kernels import gpu
from tinygrad_edu_kernels.cuda import Launch
from tinygrad_edu_kernels.simulator import simulate

# The letters are the registers of the result and of each operand. `n` is a small count, in a 32-bit register.
REGISTERS = {
    "h": ("short", "i2"),
    "r": ("int", "i4"),
    "l": ("long long", "i8"),
    "f": ("float", "f4"),
    "d": ("double", "f8"),
}
INSTRUCTIONS = {
    "rrr": "mul.hi.s32 mul.hi.u32 mul24.lo.s32 mul24.lo.u32 min.u32 max.s32 set.lt.u32.s32",
    "lll": "mul.hi.s64 mul.hi.u64 mul.lo.s64",
    "lrr": "mul.wide.s32 mul.wide.u32",
    "hhh": "add.s16 mul.hi.s16 max.u16",
    "rrn": "shl.b32 shr.s32 shr.u32",
    "lln": "shl.b64 shr.s64 shr.u64",
    "rrrn": "shf.l.wrap.b32 shf.r.clamp.b32",
    "rrnn": "bfe.s32 bfe.u32",
    "rrrnn": "bfi.b32",
    "rrrr": "prmt.b32 sad.s32 mad.hi.s32",
    "rr": "popc.b32 clz.b32 brev.b32 bfind.s32 bfind.shiftamt.u32 abs.s32 cnot.b32 cvt.s32.s8 cvt.sat.u8.s32",
    "rl": "clz.b64 bfind.u64 cvt.sat.s32.s64",
    "fff": "add.rz.f32 sub.rm.f32 mul.rp.f32 div.rn.f32 div.rz.f32 add.sat.f32 mul.ftz.f32 copysign.f32",
    "ffff": "fma.rn.f32 fma.rm.f32 fma.rz.f32",
    "ddd": "add.rz.f64 add.rp.f64 div.rn.f64",
    "dddd": "fma.rn.f64",
    "ff": "sqrt.rn.f32 rcp.rn.f32 cvt.rni.f32.f32 cvt.rmi.f32.f32 cvt.sat.f32.f32",
    "rf": "cvt.rzi.s32.f32 cvt.rni.u32.f32",
    "ld": "cvt.rzi.s64.f64 cvt.rpi.u64.f64",
    "rd": "cvt.rzi.s32.f64",
    "lf": "cvt.rzi.s64.f32",
    "fr": "cvt.rn.f32.s32 cvt.rz.f32.u32",
    "fl": "cvt.rn.f32.s64",
    "fd": "cvt.rn.f32.f64 cvt.rm.f32.f64",
    "fh": "cvt.f32.f16",
}
CASES = [(name, letters) for letters, names in INSTRUCTIONS.items() for name in names.split()]
COUNT = 1024


def operand(letter, random):
    if letter == "n":
        return random.integers(0, 70, COUNT, np.int32)
    dtype = np.dtype(REGISTERS[letter][1])
    if dtype.kind == "f":
        values = (random.normal(size=COUNT) * 10.0 ** random.integers(-4, 12, COUNT)).astype(dtype)
        edges = [0, -0.0, 1, -1, 0.5, 2.5, 1e-40, 3e38, np.inf, -np.inf, np.nan]
    else:
        values = np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype).copy()
        edges = [0, 1, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    values[:300] = random.choice(np.array(edges, dtype), 300)
    return values


def launch_of(name, letters):
    registers, random = letters.replace("n", "r"), np.random.default_rng(0)
    parameters = ", ".join(f"{REGISTERS[letter][0]}* x{at}" for at, letter in enumerate(registers))
    result, *inputs = (f'"{"=" * (at == 0)}{letter}"(x{at}[threadIdx.x])' for at, letter in enumerate(registers))
    text = f"{name} {', '.join(f'%{at}' for at in range(len(letters)))};"
    source = f'__global__ void k({parameters}) {{ asm("{text}" : {result} : {", ".join(inputs)}); }}'
    return Launch(source, "k", (1,), (COUNT,), tuple(operand(letter, random) for letter in letters))


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "letters"), CASES)
def test_a_gpu_gives_the_same_bits(name, letters):
    simulate(*(simulated := launch_of(name, letters)))
    gpu.run(real := launch_of(name, letters))
    found, (right, *inputs) = simulated.args[0], real.args
    same = (found.view(f"u{found.itemsize}") == right.view(f"u{found.itemsize}")) | (found != found) & (right != right)
    assert same.all(), [(*(x[at].item() for x in (*inputs, found, right)),) for at in np.flatnonzero(~same)[:6]]


@pytest.mark.parametrize(
    ("name", "letters", "expected"),
    [
        ("mul.hi.s64", "lll", lambda a, b: a * b >> 64),
        ("mul.wide.s32", "lrr", lambda a, b: a * b),
        ("shr.s32", "rrn", lambda a, n: a >> n),
        ("bfe.u32", "rrnn", lambda a, start, length: a % 2**32 >> start & (1 << length) - 1),
        ("shf.l.wrap.b32", "rrrn", lambda low, high, n: (high << 32 | low % 2**32) << n % 32 >> 32),
        ("brev.b32", "rr", lambda a: int(f"{a % 2**32:032b}"[::-1], 2)),
        ("clz.b64", "rl", lambda a: 64 - (a % 2**64).bit_length()),
        ("cvt.sat.u8.s32", "rr", lambda a: min(max(a, 0), 255)),
    ],
)
def test_bit_instructions_agree_with_pythons_integers(name, letters, expected):
    simulate(*(launch := launch_of(name, letters)))
    found, *inputs = launch.args
    modulus = 2 ** (8 * found.itemsize)
    assert [x % modulus for x in found.tolist()] == [x % modulus for x in map(expected, *(x.tolist() for x in inputs))]
