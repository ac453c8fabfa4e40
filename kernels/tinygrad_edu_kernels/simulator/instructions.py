"""Turns each instruction, once, into a function that carries it out for all active threads of a wave."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import arithmetic, halves, tensor_cores, together
from .arithmetic import PREDICATE, U32
from .errors import SimulationError
from .integers import unsigned
from .ptx import TYPES, Function, Instruction, Values, constant, split
from .wave import Wave

Action = Callable[[Wave], None]
Reader = Callable[[Wave], Values]

BUILT_IN = re.compile(r"%(n?(tid|ctaid)\.[xyz]|laneid|warpid|lanemask_(eq|lt|le|gt|ge)|dynamic_smem_size)")
ATOMICS: dict[str, Callable[..., Values]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    **arithmetic.LOGIC,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.asarray(np.where(old == expected, new, old)),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}
# Besides the type and the vector's length: where the memory is, and hints for caches, which are not simulated.
_MEMORY_MODIFIERS = {
    *(*TYPES, *ATOMICS, "v2", "v4", "global", "shared", "local", "const", "param", "param::entry", "param::func"),
    *("volatile", "relaxed", "weak", "cta", "gpu", "sys", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "noftz"),
}


class Call(NamedTuple):
    """A call is control flow, as a branch is. So it is only described here, and the scheduler carries it out."""

    instruction: Instruction
    name: str
    arguments: list[str]  # The results come first.
    guard: Reader | None = None  # Which threads make the call, if not all that are active.


class Unknown(Exception):
    """The instruction is not among those that the simulator covers."""


def reader(operand: str, dtype: np.dtype[Any]) -> Reader:
    """A register holds only bits. Each instruction says which type to take them as."""
    if operand[0] == "!":
        inner = reader(operand[1:], dtype)
        return lambda wave: ~inner(wave)
    if operand[0] in "-0123456789":
        value = constant(operand, dtype)
        return lambda wave: value

    def read(wave: Wave) -> Values:
        value = wave.registers[operand]
        if value.itemsize != dtype.itemsize:
            value = unsigned(value).astype(f"u{dtype.itemsize}")
        return value.view(dtype)

    return read


def _address(operand: str) -> Reader:
    """`[%rd1+8]`. An address in shared memory has 32 bits, and the sum wraps round within those."""
    base, _, offset = operand.strip("[] ").replace(" ", "").partition("+")
    step = int(offset or "0", 0)
    if base[0].isdigit():
        return lambda wave: np.array([int(base, 0) + step])

    def read(wave: Wave) -> Values:
        value = wave.registers[base]
        return value.view(np.int64) + step if value.itemsize == 8 else (value.view(np.int32) + step).astype(np.int64)

    return read


def _elements(operand: str) -> list[str]:
    return split(operand.strip("{}()"))


def _register_type(function: Function, name: str) -> str | None:
    return function.registers.get(name) or function.registers.get(name.rstrip("0123456789"))


def _writer(function: Function, name: str, dtype: np.dtype[Any]) -> Callable[[Wave, Values], None]:
    """A narrow integer that is loaded or converted fills its whole register, with its sign if it has one."""
    size = TYPES[_register_type(function, name) or "b8"].itemsize
    if size > dtype.itemsize:
        return lambda wave, value: wave.write(name, value.astype(f"{dtype.kind}{size}"))
    return lambda wave, value: wave.write(name, value)


def _compute(instruction: Instruction, function: Function) -> Action:
    if not (rule := arithmetic.rule(instruction)):
        raise Unknown
    compute, (target, *operands) = rule[0], instruction.operands
    readers = [reader(operand, dtype) for operand, dtype in zip(operands, rule[1])]
    if "|" in target:
        raise Unknown
    if instruction.op == "cvt":
        write = _writer(function, target, instruction.types[0])
        return lambda wave: write(wave, compute(readers[0](wave)))
    flops = arithmetic.FLOPS.get(instruction.op, 0) * (instruction.types[0].kind == "f")

    def action(wave: Wave) -> None:
        wave.write(target, compute(*[read(wave) for read in readers]))
        if flops:
            wave.count_flops(instruction, flops)

    return action


def _move(instruction: Instruction, function: Function) -> Action:
    """With braces, `mov` joins narrow registers into a wide one, or takes a wide one apart."""
    target, origin = instruction.operands
    if "{" not in target + origin:
        return _compute(instruction, function)
    names, whole = _elements(target if "{" in target else origin), instruction.types[0]
    part = np.dtype(f"u{whole.itemsize // len(names)}")
    readers = [reader(origin, whole)] if "{" in target else [reader(name, part) for name in names]

    def take_apart(wave: Wave) -> None:
        value = readers[0](wave)
        for position, name in enumerate(names):
            wave.write(name, (value >> 8 * part.itemsize * position).astype(part))

    def join(wave: Wave) -> None:
        wave.write(target, np.stack(np.broadcast_arrays(*(read(wave) for read in readers)), 1).view(whole).ravel())

    return take_apart if "{" in target else join


def _with_carry(instruction: Instruction, function: Function) -> Action:
    """Sums that are wider than a register pass a carry from one instruction to the next."""
    (target, *operands), dtype = instruction.operands, instruction.types[0]
    readers, carry = [reader(operand, dtype) for operand in operands], reader("carry", PREDICATE)
    sign = np.subtract if instruction.op.startswith("sub") else np.add

    def action(wave: Wave) -> None:
        values = [read(wave) for read in readers]
        if len(values) == 3:
            values = [arithmetic.PRODUCTS[instruction.modifiers[0]](*values[:2]), values[2]]
        a, b = map(unsigned, values)
        first = sign(a, b)
        result = sign(first, carry(wave)) if instruction.op.endswith("c") else first
        wave.write(target, result)
        if "cc" in instruction.modifiers:
            wave.write("carry", (first < a) | (result < first) if sign is np.add else (first > a) | (result > first))

    return action


def _access(instruction: Instruction, function: Function) -> Action:
    op, operands = instruction.op, instruction.operands
    if not _MEMORY_MODIFIERS.issuperset(instruction.modifiers):
        raise Unknown
    dtype, has_result = instruction.types[0], op not in ("st", "red")
    address = _address(operands[has_result])
    writers = [_writer(function, name, dtype) for name in _elements(operands[0])] if has_result else []
    readers = [reader(name, dtype) for operand in operands[has_result + 1 :] for name in _elements(operand)]
    combine = next((ATOMICS[modifier] for modifier in instruction.modifiers if modifier in ATOMICS), None)

    def action(wave: Wave) -> None:
        values = [read(wave) for read in readers]
        if op == "st":
            wave.memory.store(instruction, address(wave), values)
        elif combine:
            old = wave.memory.update(instruction, address(wave), values, combine)
            for write in writers:
                write(wave, old)
        else:
            for write, value in zip(writers, wave.memory.load(instruction, address(wave), dtype, len(writers))):
                write(wave, value)

    return action


def _among_threads(instruction: Instruction, function: Function) -> Action:
    """Shuffles, votes and their kin: each thread's result depends on what the others hold."""
    op, modifiers = instruction.op, [each for each in instruction.modifiers if each not in ("sync", "cta", "aligned")]
    if op in ("bar", "barrier") and "red" not in modifiers:
        if modifiers == ["warp"]:
            return lambda wave: wave.order.sync_warps(wave.threads[wave.active])
        if modifiers or len(instruction.operands) > 1:  # A barrier for only some of the block's threads.
            raise Unknown
        return lambda wave: None  # The wave has done the waiting.
    target, *operands = instruction.operands
    rules: dict[str, tuple[Any, tuple[np.dtype[Any], ...]]] = {
        "shfl": (together.shuffle, (U32,) * 3),
        "vote": (together.vote, (PREDICATE, U32)),
        "redux": (together.reduce, (instruction.types[0], U32)),
        "match": (together.match, (instruction.types[0], U32)),
        "activemask": (together.active_mask, ()),
    }
    rule, types = rules.get(op, (together.vote_in_block, (U32, PREDICATE)))
    readers = [reader(operand, dtype) for operand, dtype in zip(operands, types)]
    mode = next(modifier for modifier in modifiers if modifier != "red")

    def action(wave: Wave) -> None:
        results = rule(wave, mode, *(np.broadcast_to(read(wave), wave.mask.shape) for read in readers))
        for name, value in zip(target.split("|"), results):
            wave.write(name.strip(), value)

    return action


def _halves(instruction: Instruction, function: Function) -> Action:
    target, *operands = instruction.operands
    compute, types, flops = halves.rule(instruction)
    readers = [reader(operand, dtype) for operand, dtype in zip(operands, types)]

    def action(wave: Wave) -> None:
        wave.write(target, compute(*[read(wave) for read in readers]))
        if flops:
            wave.count_flops(instruction, flops)

    return action


def _load_fragments(instruction: Instruction, function: Function) -> Action:
    if not {"sync", "aligned", "m8n8", "x1", "x2", "x4", "trans", "shared", "b16"}.issuperset(instruction.modifiers):
        raise Unknown
    targets, address = _elements(instruction.operands[0]), _address(instruction.operands[1])

    def action(wave: Wave) -> None:
        for name, value in zip(targets, tensor_cores.load(wave, instruction, address(wave), len(targets))):
            wave.write(name, value)

    return action


def _multiply_fragments(instruction: Instruction, function: Function) -> Action:
    targets, *operands = map(_elements, instruction.operands)
    multiply, flops = tensor_cores.product(instruction)
    readers = [[reader(name, U32) for name in names] for names in operands]

    def action(wave: Wave) -> None:
        tensor_cores.check_whole_warps(wave, instruction)
        fragments = ([np.broadcast_to(read(wave), wave.mask.shape) for read in each] for each in readers)
        for name, value in zip(targets, multiply(*fragments)):
            wave.write(name, value)
        wave.count_flops(instruction, flops)

    return action


def _copy_async(instruction: Instruction, function: Function) -> Action:
    modifiers, operands = instruction.modifiers, instruction.operands
    if modifiers == ("async", "commit_group"):
        return lambda wave: wave.copies.commit()
    if modifiers == ("async", "wait_all"):
        return lambda wave: wave.copies.wait(None)
    if modifiers == ("async", "wait_group"):
        return lambda wave: wave.copies.wait(int(operands[0]))
    if modifiers not in (("async", "cg", "shared", "global"), ("async", "ca", "shared", "global")):
        raise Unknown
    target, origin, nbytes = _address(operands[0]), _address(operands[1]), int(operands[2])
    real = reader(operands[-1], U32)
    return lambda wave: wave.copies.start(instruction, target(wave), origin(wave), nbytes, real(wave))


def _call(instruction: Instruction, function: Function) -> Call:
    operands = list(instruction.operands)
    results = _elements(operands.pop(0)) if operands[0].startswith("(") else []
    name, *arguments = operands
    if name.startswith("%"):  # Through a pointer.
        raise Unknown
    return Call(instruction, name, results + _elements("".join(arguments)))


def _trap(instruction: Instruction, wave: Wave) -> None:
    raise SimulationError(f"Line {instruction.line}: {wave.who(wave.active[0])} stopped the kernel with a trap.")


_DECODERS: dict[str, Callable[[Instruction, Function], Action | Call]] = {
    **dict.fromkeys(("ld", "ldu", "st", "atom", "red"), _access),
    **dict.fromkeys(("bar", "barrier", "shfl", "vote", "redux", "match", "activemask"), _among_threads),
    **dict.fromkeys(("addc", "subc", "madc"), _with_carry),
    **dict.fromkeys(("membar", "fence"), lambda *_: lambda wave: wave.order.fence(wave.threads[wave.active])),
    **dict.fromkeys(("nanosleep", "prefetch"), lambda *_: lambda wave: None),
    "ldmatrix": _load_fragments,
    "mma": _multiply_fragments,
    "cp": _copy_async,
    "mov": _move,
    "call": _call,
    "trap": lambda instruction, function: partial(_trap, instruction),
}


def decode(instruction: Instruction, function: Function) -> Action | Call:
    decoder = _with_carry if "cc" in instruction.modifiers else _DECODERS.get(instruction.op, _compute)
    if decoder is _compute and not halves.TYPES.isdisjoint(instruction.modifiers):
        decoder = _halves
    names = re.findall(r"%[\w.]+", " ".join(instruction.operands))
    strange = [name for name in names if not (_register_type(function, name) or BUILT_IN.fullmatch(name))]
    try:
        if strange:
            raise Unknown
        action = decoder(instruction, function)
    except (Unknown, LookupError, ValueError):
        raise SimulationError(
            f"Line {instruction.line} compiles to the PTX instruction `{' '.join([instruction.name, *strange])}`, "
            "which the simulator does not cover. Write that line another way, or run the kernel on a GPU."
        ) from None
    if not instruction.guard:
        return action
    guard = reader(instruction.guard, PREDICATE)
    if isinstance(action, Call):
        return action._replace(guard=guard)

    def guarded(wave: Wave) -> None:
        before = wave.mask
        if wave.select(before & guard(wave)):
            action(wave)
        wave.select(before)

    return guarded
