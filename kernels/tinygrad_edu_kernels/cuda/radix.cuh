// A radix sort of long rows orders them by one byte of the keys at a time, the lowest first. Each pass keeps items with
// equal digits in their order, so what earlier passes did is not undone. A pass is three steps:
//
//     radix_count   counts each digit in each tile of a row
//     scan          adds those counts up, digit by digit and tile by tile, which says where each tile's items go
//     radix_move    takes them there
constexpr int THREADS = 256, DIGITS = THREADS, TILE = $tile, EACH = TILE / THREADS;

struct Tile {
    index_t row, first, shift;
    unsigned number, in_a_row;
    int size;

    __device__ Tile(const Unsorted& from, index_t shift) : shift(shift), in_a_row((from.length + TILE - 1) / TILE) {
        row = blockIdx.x / in_a_row, number = blockIdx.x % in_a_row;
        first = number * index_t(TILE), size = min(from.length - first, index_t(TILE));
    }
    __device__ int digit_of(Key key) const { return key >> int(shift) & (DIGITS - 1); }
    __device__ index_t count_at(int digit) const { return (row * DIGITS + digit) * in_a_row + number; }
};

