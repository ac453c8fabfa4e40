// A matmul with register tiles that asks your Python function which 4 elements of each shared tile a thread fetches.
// `answers` holds what it returned.
struct Place { int row, column; };
struct Share { Place of_a[4], of_b[4]; };

extern "C" __global__ void by_fetches(const float* a, const float* b, float* c, int m, int n, int k,
                                      const Share* answers) {
    __shared__ float a_tile[64][16], b_tile[16][64];
    int y = threadIdx.y, x = threadIdx.x, top = blockIdx.y * 64, left = blockIdx.x * 64;
    Share mine = answers[y * 16 + x];

    float totals[4][4] = {};
    for (int first = 0; first < k; first += 16) {
        for (auto [i, j] : mine.of_a)
            a_tile[i][j] = top + i < m && first + j < k ? a[(top + i) * k + first + j] : 0.0f;
        for (auto [i, j] : mine.of_b)
            b_tile[i][j] = first + i < k && left + j < n ? b[(first + i) * n + left + j] : 0.0f;
        __syncthreads();  // The tiles are complete.
        for (int step = 0; step < 16; step++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    totals[i][j] += a_tile[y + 16 * i][step] * b_tile[step][x + 16 * j];
        __syncthreads();  // The tiles may be overwritten.
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (int row = top + y + 16 * i, column = left + x + 16 * j; row < m && column < n)
                c[row * n + column] = totals[i][j];
}
