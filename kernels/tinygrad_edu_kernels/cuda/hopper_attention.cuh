// What attention's kernels for an H100 or H200 share. The mathematics is that of attention.cu and
// attention_backward.cu.
//
// A block keeps 64 rows of one side for each of its warp groups, and the copy engine streams the other side past them,
// STEP rows a turn. Probabilities never leave the registers: the totals of one `wgmma` lie just as the next takes its
// A.
typedef $type T;
constexpr int HEAD = $head, GROUPS = $groups, STEP = $step, STAGES = $stages, KEPT = 64 * GROUPS, WARPS = 4 * GROUPS;
constexpr bool CAUSAL = $causal;
constexpr float LOG2_E = 1.44269504f;  // The GPU's own exponential is to the base 2.

typedef Panel<T, KEPT, HEAD> Kept;
typedef Panel<T, STEP, HEAD> Streamed;
typedef Patch Scores[STEP / 8];
typedef Patch Results[HEAD / 8];
typedef Fragment Rounded[STEP / 16];

struct Attention {
    index_t outer, heads, sharing, queries, keys, width;  // So many heads of queries are `sharing` one of keys.
    index_t padded, together;  // The queries, rounded up; and how many heads fit into the L2 cache.
    double scale;
};

__device__ float power_of_2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The block's matrix of the batch, and the rank of its tile there. Blocks start in order, so the tiles that take
// longest come first, of as many heads as the cache can hold.
struct Place {
    int number, outer, head, rank;

    __device__ Place(const Attention& job, unsigned heads) {
        unsigned count = job.outer * heads, tiles = gridDim.x / count, together = job.together;
        unsigned first = blockIdx.x / (together * tiles) * together, within = blockIdx.x - first * tiles;
        together = min(together, count - first);
        number = first + within % together, rank = within / together, outer = number / heads, head = number % heads;
    }
};

// How many tiles of keys the queries up to there see.
__device__ int tiles_seen(const Attention& job, int end_of_queries) {
    return ((CAUSAL ? min(int(job.keys), end_of_queries) : int(job.keys)) - 1) / STEP + 1;
}

template <int ROWS>
__device__ void fill(Panel<T, ROWS, HEAD>& panel, Barrier& arrived, const TensorMap& map, int outer, int head,
                     int row) {
#pragma unroll
    for (int box = 0; box < HEAD / LINE; box++) copy_box(panel.at[box], arrived, map, {box * LINE, row, head, outer});
}

// The stages, which take turns. No warp is set aside to copy, since it would take as many registers as the others.
// Whichever is the last to finish with a stage asks for its next contents, so none ever waits for another.
struct Ring {
    Barrier kept, filled[STAGES], emptied[STAGES];
    unsigned finished[STAGES];

    template <typename First, typename Fetch>
    __device__ void start(int turns, First fetch_kept, Fetch fetch) {
        if (threadIdx.x == 0) {
            kept.expect(1);
            for (int at = 0; at < STAGES; at++) filled[at].expect(1), emptied[at].expect(32 * WARPS);
            for (int at = 0; at < STAGES; at++) finished[at] = 0;
            show_to_copy_engine();
            fetch_kept(kept);
            for (int turn = 0; turn < min(turns, STAGES); turn++) fetch(turn, filled[turn]);
        }
        __syncthreads();  // The barriers are ready.
    }
    __device__ void wait_for(unsigned turn) { filled[turn % STAGES].wait(turn / STAGES); }
    // The assembler would lift the wait for a batch above the arithmetic that is meant to overlap it. But it moves
    // nothing across a loop, not even one that waits at a barrier which is long open.
    __device__ void finish_arithmetic_on(Scores& scores) { pin(scores), kept.wait(0); }

    template <typename Fetch>
    __device__ void hand_back(unsigned turn, int turns, Fetch fetch) {
        if (turn + STAGES >= turns) return;
        unsigned at = turn % STAGES;
        emptied[at].arrive();
        __syncwarp();  // The whole warp has arrived before it is counted.
        if (threadIdx.x % 32 == 0 && atomicInc(&finished[at], WARPS - 1) == WARPS - 1) {
            emptied[at].wait(turn / STAGES);  // It is open. This orders every thread's reads before the copy.
            fetch(turn + STAGES, filled[at]);
        }
        __syncwarp();  // `wgmma` needs the warp together again.
    }
};

// Starts scores = kept @ streamed.T, for this group's rows.
__device__ void start_scores(Scores& scores, const Kept& kept, int group, const Streamed& streamed) {
    begin_batch();
#pragma unroll
    for (int k = 0; k < HEAD; k += 16)
        wgmma<true, true>(scores, kept.describe<true>(64 * group, k), streamed.describe<true>(0, k), k > 0);
    end_batch();
}

// Starts results += weights @ streamed.
__device__ void start_adding(Results& results, const Rounded& weights, const Streamed& streamed) {
    pin(results), begin_batch();
#pragma unroll
    for (int k = 0; k < STEP; k += 16)
        wgmma<true, false>(results, weights[k / 16], streamed.describe<false>(0, k), true);
    end_batch();
}

__device__ void round_into(Rounded& rounded, const Scores& scores) {
#pragma unroll
    for (int j = 0; j < STEP / 4; j++)
        rounded[j / 4].at[j % 4] = pair_of<T>(scores[j / 2][j % 2 * 2], scores[j / 2][j % 2 * 2 + 1]);
}

// Calls `use(total, lower, column)` on a thread's totals. They are in its row, or the one that is 8 `lower`. The
// columns are counted from its first, so that the compiler knows them.
__device__ int my_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }
__device__ int my_first_column() { return threadIdx.x % 4 * 2; }
template <int PATCHES, typename Use>
__device__ void for_each(Patch (&totals)[PATCHES], Use use) {
#pragma unroll
    for (int i = 0; i < 4 * PATCHES; i++) use(totals[i / 4][i % 4], i / 2 % 2, i / 4 * 8 + i % 2);
}

// Only the tiles on the diagonal and at the edge have keys that a query may not see.
__device__ void hide_keys(Scores& scores, const Attention& job, int first_query, int group, int first_key) {
    int keys = job.keys, end = first_key + STEP;
    if (end <= keys && !(CAUSAL && end - 1 > first_query + 64 * group)) return;
    int seen[2], my_first_key = first_key + my_first_column();
    for (int lower = 0; lower < 2; lower++)
        seen[lower] = (CAUSAL ? min(keys, first_query + my_row() + 8 * lower + 1) : keys) - my_first_key;
    for_each(scores, [&](float& score, int lower, int column) { score = column < seen[lower] ? score : -INFINITE; });
}

// Results lie with the heads side by side, as the next layer wants them: (outer, rows, heads, width).
__device__ void put(T* out, const Results& results, const Place& place, int heads, int first_row, int rows,
                    int width) {
    first_row += threadIdx.x / 32 * 16;
    out += ((place.outer * index_t(rows) + first_row) * heads + place.head) * width;
#pragma unroll
    for (int j = 0; j < HEAD / 8; j += 2)
        for_each_four(results[j], results[j + 1], [&](int row, int column, Vector<float, 4> four) {
            uint2 rounded = {pair_of<T>(four.at[0], four.at[1]), pair_of<T>(four.at[2], four.at[3])};
            column += 8 * j;
            if (first_row + row < rows && column < width) *(uint2*)(out + row * heads * width + column) = rounded;
        });
}

