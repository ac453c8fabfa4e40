// The tensor core. In one instruction, `mma`, a whole warp adds a product to 16 x 8 totals. The operands are 32 bytes
// deep: 8 floats, of which it uses 19 bits (TF32), 16 halves, or 32 8-bit floats.
//
// No thread holds a whole row. Four neighbouring threads share one, and each of their registers has 4 bytes of it. Of
// the totals, thread t has rows t / 4 and t / 4 + 8, in the columns 2 * (t % 4) and the next.
typedef float Patch[4];  // A thread's share of 16 x 8 totals.
struct Fragment { unsigned at[4]; };  // Its share of 16 rows of an operand: four pieces of 8 rows by 16 bytes.

// The fragment whose corner lies there, in shared memory. B's pieces are in another order, since `mma` takes 8 rows.
template <bool IS_B, bool ALONG_K, int PITCH, typename T>
__device__ Fragment read_fragment(const T* corner) {
    auto rows_before = [](int piece) { return (IS_B ? piece / 2 : piece % 2) * 8; };
    auto depth_before = [](int piece) { return (IS_B ? piece % 2 : piece / 2) * 16 / int(sizeof(T)); };
    int lane = threadIdx.x % 32, rows = rows_before(lane / 8), depth = depth_before(lane / 8);
    Fragment f;
    // `ldmatrix` deals the pieces out. Each thread names one line of 16 bytes, and gets 4 bytes of four lines.
    if constexpr (ALONG_K) {
        unsigned line = __cvta_generic_to_shared(corner + (rows + lane % 8) * PITCH + depth);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3]) : "r"(line) : "memory");
    } else if constexpr (sizeof(T) == 2) {  // It can also transpose, but only elements of 16 bits.
        unsigned line = __cvta_generic_to_shared(corner + (depth + lane % 8) * PITCH + rows);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3]) : "r"(line) : "memory");
    } else {
        const T* mine = corner + lane % 4 * PITCH + lane / 4;
        for (int piece = 0; piece < 4; piece++)
            f.at[piece] = __float_as_uint(mine[depth_before(piece) * PITCH + rows_before(piece)]);
    }
    if constexpr (sizeof(T) == 4)
        for (unsigned& word : f.at) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    return f;
}

#define MMA(shape, types)                                                                                           \
    asm("mma.sync.aligned." shape ".row.col.f32." types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "       \
        "{%0, %1, %2, %3};"                                                                                         \
        : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])                                        \
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[2 * half]), "r"(b.at[2 * half + 1]))

// totals += a @ b.T, for the first or the second 8 rows of b.
template <typename TA, typename TB = TA>
__device__ void multiply(Patch& totals, const Fragment& a, const Fragment& b, int half) {
    constexpr bool A_IS_E4M3 = is_same<TA, float8_e4m3fn>, B_IS_E4M3 = is_same<TB, float8_e4m3fn>;
    if constexpr (CHIP < 80) {  // A T4 has float16 alone, and takes half the depth at a time.
        for (int i = 0; i < 2; i++)
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])
                : "r"(a.at[2 * i]), "r"(a.at[2 * i + 1]), "r"(b.at[2 * half + i]));
    } else if constexpr (is_same<TA, float16>) MMA("m16n8k16", "f16.f16");
    else if constexpr (is_same<TA, bfloat16>) MMA("m16n8k16", "bf16.bf16");
    else if constexpr (is_same<TA, float>) MMA("m16n8k8", "tf32.tf32");
    else if constexpr (A_IS_E4M3 && B_IS_E4M3) MMA("m16n8k32", "e4m3.e4m3");
    else if constexpr (A_IS_E4M3) MMA("m16n8k32", "e4m3.e5m2");
    else if constexpr (B_IS_E4M3) MMA("m16n8k32", "e5m2.e4m3");
    else MMA("m16n8k32", "e5m2.e5m2");
}

// Calls `use(row, column, totals)` on a square of two patches. Neighbours first swap pairs, so that each has four
// totals in a row, and a warp's stores fill whole sectors.
template <typename Use>
__device__ void for_each_four(const Patch& left, const Patch& right, Use use) {
    int lane = threadIdx.x % 32;
    bool odd = lane % 2;
#pragma unroll
    for (int lower = 0; lower < 2; lower++) {
        Vector<float, 4> four;
#pragma unroll
        for (int j = 0; j < 2; j++) {
            float of_left = left[2 * lower + j], of_right = right[2 * lower + j];
            float other = __shfl_xor_sync(0xffffffff, odd ? of_left : of_right, 1);
            four.at[j] = odd ? other : of_left, four.at[j + 2] = odd ? of_right : other;
        }
        use(lane / 4 + 8 * lower, 8 * odd + lane % 4 / 2 * 4, four);
    }
}

