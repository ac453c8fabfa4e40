"""Kernels as other people write them. Each must give NumPy's answer, with no false alarm."""

import numpy as np
import pytest

import tinygrad_edu as te


def test_a_grid_stride_loop_with_the_usual_headers(run, normal):
    source = """
    #include <cuda_runtime.h>
    #include <cstdint>
    #include <float.h>
    __global__ void saxpy(size_t n, float a, const float* __restrict__ x, float* y, int32_t unused) {
        for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
            y[i] = fminf(a * __ldg(x + i) + y[i], FLT_MAX);
    }"""
    x, y = normal(1001), normal(1001)
    expected = 2 * x + y
    run(source, "saxpy", 3, 50, [1001, 2, x, y, 0])
    np.testing.assert_allclose(y, expected, 1e-6)


def test_dynamic_shared_memory_beside_static(run, normal):
    source = """
    extern "C" __global__ void reverse(float* x) {
        extern __shared__ float staged[];
        __shared__ float first;
        x += blockIdx.x * blockDim.x;
        staged[threadIdx.x] = x[threadIdx.x];
        if (threadIdx.x == 0) first = x[0];
        __syncthreads();
        x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x] - first;
    }"""
    x = normal(200, 77)
    expected = x[:, ::-1] - x[:, :1]
    run(source, "reverse", 200, 77, [x], 77 * 4)
    assert np.array_equal(x, expected)


def test_templates_and_namespaces(run, normal):
    source = """
    namespace mine {
    template <typename T, int N> __global__ void sums(const T* x, T* out) {
        T total = 0;
        for (int i = 0; i < N; i++) total += x[threadIdx.x * N + i];
        out[threadIdx.x] = total;
    }}"""
    x, out = normal(9, 5).astype(float), np.zeros(9)
    run(source, "mine::sums<double, 5>", 1, 9, [x, out])
    np.testing.assert_allclose(out, x.sum(1))


def test_device_functions_that_recurse_return_structs_and_wait(run, request):
    if "gpu" in request.node.keywords:
        request.applymarker(pytest.mark.xfail(reason="With CUDA 13.0, a warp that recursion split passes in parts"))
    source = """
    struct Pair { int low; long long high; };
    __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
    __device__ __noinline__ Pair both(int n, int* count) { ++*count; return {fibonacci(n), 1LL << (n + 32)}; }
    __device__ __noinline__ int from_next(int* shared, int value) {
        shared[threadIdx.x] = value;
        __syncthreads();
        return shared[(threadIdx.x + 1) % blockDim.x];
    }
    __global__ void k(long long* out) {
        __shared__ int shared[8];
        int count = 0;
        Pair pair = both(threadIdx.x, &count);
        out[threadIdx.x] = from_next(shared, pair.low) + pair.high + count;
    }"""
    run(source, "k", 1, 8, [out := np.zeros(8, np.int64)])
    assert out.tolist() == [f + 2 ** (n + 32) + 1 for n, f in enumerate([1, 1, 2, 3, 5, 8, 13, 0])]


def test_an_early_return_before_a_barrier(run):
    source = """
    __global__ void k(int* out, int n) {
        __shared__ int shared[64];
        if (threadIdx.x >= n) {
            out[threadIdx.x] = -1;
            return;
        }
        shared[threadIdx.x] = threadIdx.x;
        __syncthreads();
        out[threadIdx.x] = shared[n - 1 - threadIdx.x];
    }"""
    run(source, "k", 1, 64, [out := np.zeros(64, np.int32), 41])
    assert out.tolist() == [*range(40, -1, -1), *[-1] * 23]


def test_loops_that_diverge_break_continue_and_switch(run):
    source = """
    __global__ void k(int* out) {
        int n = threadIdx.x + 1, steps = 0;
        while (true) {
            if (n == 1) break;
            steps++;
            if (n % 2 == 0) { n /= 2; continue; }
            n = 3 * n + 1;
        }
        switch (threadIdx.x % 8) {
            case 0: steps += 1000; break;
            case 1: steps = -steps; break;
            case 2: steps *= steps;
            case 3: steps += 7; break;
            case 5: steps /= 3; break;
        }
        out[threadIdx.x] = steps;
    }"""

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    run(source, "k", 1, 40, [out := np.zeros(40, np.int32)])
    steps = [collatz(n) for n in range(1, 41)]
    assert out.tolist() == [[s + 1000, -s, s * s + 7, s + 7, s, s // 3, s, s][at % 8] for at, s in enumerate(steps)]


def test_a_local_array_indexed_at_run_time(run, normal):
    source = """
    __global__ void sort(float* x, int n) {
        float mine[16];
        x += threadIdx.x * n;
        for (int i = 0; i < n; i++) {
            int j = i;
            for (; j > 0 && mine[j - 1] > x[i]; j--) mine[j] = mine[j - 1];
            mine[j] = x[i];
        }
        for (int i = 0; i < n; i++) x[i] = mine[i];
    }"""
    x = normal(35, 13)
    expected = np.sort(x)
    run(source, "sort", 1, 35, [x, 13])
    assert np.array_equal(x, expected)


def test_three_dimensions_constant_memory_and_a_struct(run):
    source = """
    __constant__ short table[4] = {-3, 5, 700};
    struct Scale { int by; float plus; };
    __global__ void k(float* out, Scale scale) {
        int z = blockIdx.z * blockDim.z + threadIdx.z, y = blockIdx.y * blockDim.y + threadIdx.y;
        int x = blockIdx.x * blockDim.x + threadIdx.x;
        out[(z * 6 + y) * 10 + x] = table[z] * scale.by + 10 * y + x + scale.plus;
    }"""
    out, scale = np.zeros((4, 6, 10), np.float32), np.array([(2, 0.5)], "i4, f4")
    run(source, "k", (2, 2, 2), (5, 3, 2), [out, scale])
    assert np.array_equal(out, np.array([-6, 10, 1400, 0])[:, None, None] + np.arange(60).reshape(6, 10) + 0.5)


def test_a_histogram_by_atomics_on_bytes(run):
    source = """
    __global__ void histogram(const unsigned char* x, int n, unsigned* counts) {
        __shared__ unsigned local[16];
        if (threadIdx.x < 16) local[threadIdx.x] = 0;
        __syncthreads();
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) atomicAdd(&local[x[i] >> 4], 1);
        __syncthreads();
        if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
    }"""
    x, counts = np.random.default_rng(0).integers(0, 256, 9001, np.uint8), np.zeros(16, np.uint32)
    run(source, "histogram", 71, 128, [x, 9001, counts])
    assert counts.tolist() == np.bincount(x >> 4).tolist()


def test_each_atomic_hands_back_the_value_that_it_found(run, normal):
    source = """
    __global__ void k(int* state, int* tickets, float* largest, const float* x) {
        int t = threadIdx.x;
        tickets[t] = atomicAdd(state, 1);
        atomicMin(state + 1, -t), atomicMax(state + 2, t), atomicOr(state + 3, 1 << t % 5);
        atomicInc((unsigned*)state + 4, 6), atomicSub(state + 5, 2), atomicExch(state + 6, 9);
        int seen, found = 0;
        do {
            seen = found;
            found = atomicCAS((int*)largest, seen, __float_as_int(fmaxf(x[t], __int_as_float(seen))));
        } while (found != seen);
    }"""
    state, tickets, largest, x = np.zeros(7, np.int32), np.zeros(45, np.int32), np.zeros(1, np.float32), normal(45)
    run(source, "k", 1, 45, [state, tickets, largest, x])
    assert (state.tolist(), sorted(tickets), largest) == ([45, -44, 44, 31, 3, -90, 9], list(range(45)), x.max())


def test_shuffles_and_votes(run):
    source = """
    __global__ void k(int* out) {
        int t = threadIdx.x, running = t;
        for (int by = 1; by < 32; by *= 2) {
            int before = __shfl_up_sync(~0u, running, by);
            if (t % 32 >= by) running += before;
        }
        int results[] = {running, __shfl_down_sync(~0u, t, 3, 8), __shfl_sync(~0u, t, 5, 16),
                         (int)__shfl_xor_sync(~0u, (double)t, 9), (int)__ballot_sync(~0u, t % 4 == 0),
                         __any_sync(~0u, t == 40), __all_sync(~0u, t != 40), __syncthreads_count(t % 3 == 0),
                         __syncthreads_or(t == 1), (int)__match_any_sync(~0u, t / 8 % 4 == 0 ? 1 : t),
                         __reduce_max_sync(~0u, -t)};
        for (int i = 0; i < 11; i++) out[i * 64 + t] = results[i];
    }"""
    run(source, "k", 1, 64, [out := np.zeros((11, 64), np.int32)])
    t = np.arange(64)
    expected = [t.reshape(2, 32).cumsum(1).ravel(), np.where(t % 8 < 5, t + 3, t), t // 16 * 16 + 5, t ^ 9, 0x11111111]
    expected += [t >= 32, t < 32, 22, 1, np.where(t % 32 < 8, 255, 1 << t % 32).astype(np.int32), -(t // 32 * 32)]
    assert out.tolist() == np.array(np.broadcast_arrays(*expected)).tolist()


def test_syncwarp_orders_a_warps_own_accesses(run, normal):
    source = """
    __global__ void k(const float* x, float* out) {
        __shared__ float partial[64];
        int t = threadIdx.x;
        partial[t] = x[t];
        for (int half = 16; half > 0; half /= 2) {
            __syncwarp();
            float sum = partial[t] + partial[t ^ half];
            __syncwarp();
            partial[t] = sum;
        }
        out[t] = partial[t];
    }"""
    x, out = normal(2, 32), np.zeros((2, 32), np.float32)
    run(source, "k", 1, 64, [x, out])
    np.testing.assert_allclose(out, x.sum(1, keepdims=True).repeat(32, 1), 1e-5)


def test_the_last_block_gathers_after_a_fence(run):
    source = """
    __device__ unsigned finished;
    __global__ void k(volatile int* partial, int* total) {
        partial[blockIdx.x] = blockIdx.x;
        __threadfence();
        if (atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1)
            for (int i = 0; i < gridDim.x; i++) *total += partial[i];
    }"""
    run(source, "k", 300, 1, [np.zeros(300, np.int32), total := np.zeros(1, np.int32)])
    assert total == sum(range(300))


def test_neighbouring_bytes_are_no_race_and_vectors_move_whole(run, normal):
    source = """
    __global__ void k(const float4* x, char2* signs, double2* sums) {
        __shared__ signed char flags[64];
        float4 v = x[threadIdx.x];
        flags[2 * threadIdx.x] = v.x < 0 ? -1 : 1, flags[2 * threadIdx.x + 1] = v.w < 0 ? -1 : 1;
        signs[threadIdx.x] = make_char2(flags[2 * threadIdx.x], flags[2 * threadIdx.x + 1]);
        sums[threadIdx.x] = make_double2(v.x + v.y, v.z + v.w);
    }"""
    x, signs, sums = normal(32, 4), np.zeros((32, 2), np.int8), np.zeros((32, 2))
    run(source, "k", 1, 32, [x, signs, sums])
    assert np.array_equal(signs, np.sign(x[:, ::3])) and np.array_equal(sums, x[:, ::2] + x[:, 1::2])


INTEGERS = {"signed char": "i1", "unsigned char": "u1", "short": "i2", "unsigned short": "u2", "int": "i4"}
INTEGERS |= {"unsigned": "u4", "long long": "i8", "unsigned long long": "u8"}


@pytest.mark.parametrize("kind", INTEGERS)
def test_integers_of_each_width_follow_c(run, kind):
    source = f"""
    typedef {kind} T;
    __global__ void k(const T* x, const T* y, T* out) {{
        T a = x[threadIdx.x], b = y[threadIdx.x];
        T results[] = {{T(a + b), T(a - b), T(a * b), T(a / b), T(a % b), T(a / 7), T(a >> (b & 7)), T(a << (b & 7)),
                       T(~a ^ b), a < b ? a : b, T(__popcll(a)), T(double(a) > 0.5 * b)}};
        for (int i = 0; i < 12; i++) out[threadIdx.x * 12 + i] = results[i];
    }}"""
    dtype, random = np.dtype(INTEGERS[kind]), np.random.default_rng(0)
    x, y = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 200), dtype)
    y = y >> random.integers(0, 8 * dtype.itemsize, 200, dtype) | 1

    def expected(a, b):
        quotient, seventh = (abs(a) // abs(d) * (1 if (a < 0) == (d < 0) else -1) for d in (b, 7))
        values = [a + b, a - b, a * b, quotient, a - quotient * b, seventh, a >> (b & 7), a << (b & 7), ~a ^ b]
        return [v % 2**64 for v in [*values, min(a, b), (a % 2**64).bit_count(), int(a > 0.5 * b)]]

    run(source, "k", 1, 200, [x, y, out := np.zeros((200, 12), dtype)])
    assert np.array_equal(out, np.array(list(map(expected, x.tolist(), y.tolist())), np.uint64).astype(dtype))


def test_floats_round_and_saturate_as_asked(run):
    source = """
    __global__ void k(double* out, float tiny, float big, double near_one) {
        double results[] = {__fadd_ru(1, tiny), __fadd_rd(1, -tiny), __fadd_rz(-1, tiny), (double)(int)big,
                            (double)(unsigned)-big, (double)__float2int_rn(2.5f + tiny), __saturatef(big),
                            fma(near_one, near_one, -(near_one * 2 - 1)), __double2float_ru(near_one)};
        for (int i = 0; i < 9; i++) out[i] = results[i];
    }"""
    run(source, "k", 1, 1, [out := np.zeros(9), 1e-30, 1e20, 1 + 2.0**-30])
    assert out.tolist() == [1 + 2**-23, 1 - 2**-24, -1 + 2**-24, 2**31 - 1, 0, 2, 1, 2**-60, 1 + 2**-23]


def test_half_precision_rounds_after_each_operation(run, normal):
    source = """
    #include <cuda_fp16.h>
    __global__ void k(__half* x) { x[threadIdx.x] = __hmul_rn(x[threadIdx.x], x[threadIdx.x]) + __float2half(0.1f); }"""
    x = normal(64).astype(np.float16)
    expected = x * x + np.float16(0.1)
    run(source, "k", 1, 64, [x])
    assert x.tolist() == expected.tolist()


def test_nan_as_an_integer_and_the_sign_of_a_zero_that_is_rounded_down(run):
    source = """
    __global__ void k(long long* out, float nan, float one) {
        out[0] = __float2int_rz(nan), out[1] = __float2ll_rz(nan), out[2] = __float_as_int(__fsub_rd(one, one));
    }"""
    run(source, "k", 1, 1, [out := np.ones(3, np.int64), np.nan, 1.0])
    assert out.tolist() == [0, -(2**63), -(2**31)]


def test_printf_is_kept_in_the_trace():
    source = r"""__global__ void k() { printf("%d: %.2f %s %lld%%\n", threadIdx.x, threadIdx.x / 4.0f, "of", -1LL); }"""
    assert te.simulate(source, "k", 1, 2, []).printed == "0: 0.00 of -1%\n1: 0.25 of -1%\n"
