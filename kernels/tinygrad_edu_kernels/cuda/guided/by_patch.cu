// A matmul with register tiles that asks your Python function which 4 rows and 4 columns of the block's tile each
// thread takes. `answers` holds what it returned.
struct Patch { int rows[4], columns[4]; };

extern "C" __global__ void by_patch(const float* a, const float* b, float* c, int m, int n, int k,
                                    const Patch* answers) {
    __shared__ float a_tile[64][16], b_tile[16][80];
    int y = threadIdx.y, x = threadIdx.x, top = blockIdx.y * 64, left = blockIdx.x * 64;
    Patch mine = answers[y * 16 + x];

    float totals[4][4] = {};
    for (int first = 0; first < k; first += 16) {
        for (int part = 0; part < 64; part += 16) {
            int row = top + part + y, column = left + part + x;
            a_tile[part + y][x] = row < m && first + x < k ? a[row * k + first + x] : 0.0f;
            b_tile[y][part + x] = column < n && first + y < k ? b[(first + y) * n + column] : 0.0f;
        }
        __syncthreads();  // The tiles are complete.
        for (int step = 0; step < 16; step++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    totals[i][j] += a_tile[mine.rows[i]][step] * b_tile[step][mine.columns[j]];
        __syncthreads();  // The tiles may be overwritten.
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (top + mine.rows[i] < m && left + mine.columns[j] < n)
                c[(top + mine.rows[i]) * n + left + mine.columns[j]] = totals[i][j];
}
