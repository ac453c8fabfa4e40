// A tiled matmul that asks your Python function when to load, to wait and to multiply.
// `answers` holds the steps that it returned, and then END.
enum Action { END, LOAD, BARRIER, MULTIPLY };
struct Step { Action action; int tile, buffer; };
constexpr int TILE = 16;

template <int BUFFERS>
__global__ void by_schedule(const float* a, const float* b, float* c, int m, int n, int k, const Step* answers) {
    __shared__ float a_tiles[BUFFERS][TILE][TILE], b_tiles[BUFFERS][TILE][TILE];
    int y = threadIdx.y, x = threadIdx.x, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float total = 0;
    for (; answers->action != END; answers++) {
        auto [action, tile, buffer] = *answers;
        if (action == LOAD) {
            int in_a = tile * TILE + x, in_b = tile * TILE + y;
            a_tiles[buffer][y][x] = row < m && in_a < k ? a[row * k + in_a] : 0.0f;
            b_tiles[buffer][y][x] = column < n && in_b < k ? b[in_b * n + column] : 0.0f;
        }
        if (action == BARRIER) __syncthreads();
        if (action == MULTIPLY)
            for (int step = 0; step < TILE; step++) total += a_tiles[buffer][y][step] * b_tiles[buffer][step][x];
    }
    if (row < m && column < n) c[row * n + column] = total;
}
