#include "census.cuh"

struct extent {
    unsigned long long area, on_border;
};

/* `labels` is the part from `left`, `top` on of an image of `whole_w` by `whole_h` pixels. */
__global__ void measure(const int *labels, int w, int h, int depth, int volume, int left, int top,
                        int whole_w, int whole_h, const unsigned *present, const int *ranks,
                        int words, void *table)
{
    grid g = {w, h, depth};
    extent *extents = (extent *)table;
    tally_objects(
        g, labels, {present, ranks, words}, [](int) { return extent{}; },
        [&](extent &own, int, int x, int row) {
            own.area++;
            own.on_border |=
                left + x == 0 || left + x == whole_w - 1 ||
                grid{whole_w, whole_h, depth}.is_outer(top + row % h, row / h, 1, volume);
        },
        [&](const extent &own, int object) {
            atomicAdd(&extents[object].area, own.area);
            if (own.on_border)
                extents[object].on_border = 1;
        });
}

/* Takes the bits of the objects that go out of `present`. */
__global__ void choose(unsigned *present, const int *ranks, int words, const void *table,
                       float pixel_area, float min_area, float max_area, int drops_border)
{
    each_index(words, [&](int word) {
        const extent *next =
            (const extent *)table + ranked_bits{present, ranks, words}.before(word, 0);
        each_bit(present[word], [&](int place) {
            extent object = *next++;
            double area = (double)object.area * pixel_area;
            if (area < min_area || area > max_area || (drops_border && object.on_border))
                present[word] &= ~(1u << place);
        });
    });
}

__global__ void renumber(const int *labels, int w, int h, int depth, const unsigned *present,
                         const int *ranks, int words, int *dst)
{
    grid g = {w, h, depth};
    ranked_bits kept = {present, ranks, words};
    g.each_pixel([&](int x, int row) {
        int label = labels[g.index(x, row)];
        dst[g.index(x, row)] = label > 0 ? kept.number(label >> 5, label & 31) : 0;
    });
}
