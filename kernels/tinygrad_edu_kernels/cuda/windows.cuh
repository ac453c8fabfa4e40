// A convolution as a product, with no matrix of windows in memory: an implicit GEMM. That matrix would have a row for
// each window, and in it the channels of each of the window's pixels in turn. The images have their channels last, so
// 64 columns of it are 64 neighbouring channels of one pixel, and the copy engine can gather a box of it by itself.
struct Divisor {
    index_t size, magic, shift;
    __device__ int2 divide(unsigned number) const {  // The quotient, by the inverse, and the remainder.
        unsigned quotient = (__umulhi(number, magic) + number) >> int(shift);
        return make_int2(quotient, number - quotient * unsigned(size));
    }
};

struct Windows {
    Divisor rows, columns;  // Of the windows in an image.
    Divisor width, lines;   // Of a window, in pixels; and of a pixel's channels.
    struct { index_t first, stride, dilation; } down, across;

    __device__ void copy_box(void* to, Barrier& arrived, const TensorMap& map, int feature, int window) const {
        auto [image_row, column] = columns.divide(window);
        auto [image, row] = rows.divide(image_row);
        auto [pixel, line] = lines.divide(feature / LINE);
        auto [pixel_row, pixel_column] = width.divide(pixel);
        int x = int(across.first) + column * int(across.stride), y = int(down.first) + row * int(down.stride);
        short right = pixel_column * int(across.dilation), lower = pixel_row * int(down.dilation);
        copy_pixels(to, arrived, map, {line * LINE, x, y, image}, right, lower);
    }
};

