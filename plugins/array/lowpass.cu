#include "../common/blocks.cuh"

enum { BUTTERWORTH, GAUSSIAN, IDEAL };

/* One complex plane for each colour. */
struct stack {
    float2 *data;
    int rows, columns;

    __device__ float2 &at(int colour, int x, int y) const
    {
        return data[((long long)colour * rows + y) * columns + x];
    }
};

__global__ void split(auto src, int pad, float2 *data, int colours, int rows, int columns)
{
    stack planes = {data, rows, columns};
    jitsvc_for_each_pixel(columns, rows, [&](int x, int y) {
        float4 p = src.at(x - pad, y - pad);
        planes.at(0, x, y) = make_float2(p.x, 0);
        if (colours == 3) {
            planes.at(1, x, y) = make_float2(p.y, 0);
            planes.at(2, x, y) = make_float2(p.z, 0);
        }
    });
}

/* In cycles per pixel. The second half of a transform holds the negative frequencies. */
__device__ float frequency(int index, int size)
{
    return (float)min(index, size - index) / (float)size;
}

/* `squared` is the square of frequency over cutoff. */
__device__ float gain_at(float squared, int filter, float order)
{
    if (filter == IDEAL)
        return squared <= 1 ? 1 : 0;
    return filter == GAUSSIAN ? expf(-squared / 2) : 1 / (1 + powf(squared, order));
}

__global__ void attenuate(float2 *data, int colours, int rows, int columns, float cutoff,
                          int filter, float order)
{
    stack spectra = {data, rows, columns};
    jitsvc_for_each_pixel(columns, rows, [&](int x, int y) {
        float u = frequency(x, columns) / cutoff, v = frequency(y, rows) / cutoff;
        float gain = gain_at(u * u + v * v, filter, order);
        for (int colour = 0; colour < colours; colour++) {
            float2 &wave = spectra.at(colour, x, y);
            wave = make_float2(gain * wave.x, gain * wave.y);
        }
    });
}

__global__ void join(auto src, int pad, float2 *data, int colours, int rows, int columns, auto dst)
{
    stack planes = {data, rows, columns};
    jitsvc_for_each_pixel(dst.width, dst.height, [&](int x, int y) {
        auto real = [&](int colour) { return planes.at(colour % colours, x + pad, y + pad).x; };
        dst.put(x, y, make_float4(real(0), real(1), real(2), src.inside(x, y).w));
    });
}
