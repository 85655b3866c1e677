/* Finds the components of the background. Those that do not reach the border are holes. */
#include "components.cuh"

/* The root of a component that reaches the border gets a bit in `open`, which has one for each
 * node. `bits` is the tile from `tile_left`, `tile_top` on of an image of `whole_w` by `whole_h`.
 */
__global__ void find_open(const unsigned *bits, int w, int h, int depth, int volume, int tile_left,
                          int tile_top, int whole_w, int whole_h, int *parents, unsigned *open)
{
    grid g = {w, h, depth};
    g.each_word([&](int word, int left, int row) {
        int rest = whole_w - tile_left - left;
        unsigned border = (tile_left + left == 0) | (rest <= 32 ? 1u << (rest - 1) : 0);
        if (grid{whole_w, whole_h, depth}.is_outer(tile_top + row % h, row / h, 1, volume))
            border = ~0u;
        each_run(word, bits[word], [&](int node, unsigned run) {
            if (!(run & border))
                return;
            int root = find_root(parents, node);
            if (!(racy(open[root >> 5]) >> (root & 31) & 1))
                atomicOr(&open[root >> 5], 1u << (root & 31));
        });
    });
}

__global__ void close_holes(unsigned *bits, int words, int *parents, const unsigned *open)
{
    each_index(words, [&](int word) {
        unsigned outside = 0;
        each_run(word, bits[word], [&](int node, unsigned run) {
            int root = find_root(parents, node);
            outside |= open[root >> 5] >> (root & 31) & 1 ? run : 0;
        });
        bits[word] = outside;
    });
}

/* In tiles, these two take the place of close_holes. Between them, the runtime joins the pieces of
 * all tiles, and negates every piece of a component that has a negative one. */
__global__ void paint_pieces(const unsigned *bits, int w, int h, int depth, int *parents,
                             const unsigned *open, int *pieces)
{
    grid g = {w, h, depth};
    g.each_word([&](int word, int left, int row) {
        int *out = pieces + g.index(left, row);
        for (int i = 0; i < min(32, w - left); i++)
            out[i] = 0;
        each_run(word, bits[word], [&](int node, unsigned run) {
            int root = find_root(parents, node);
            int label = open[root >> 5] >> (root & 31) & 1 ? -1 - root : 1 + root;
            each_bit(run, [&](int place) { out[place] = label; });
        });
    });
}

__global__ void pack_open(const int *pieces, int w, int h, int depth, unsigned *bits)
{
    grid g = {w, h, depth};
    g.fill_bits(bits, [&](int x, int row) { return pieces[g.index(x, row)] < 0; });
}

__global__ void unpack(const unsigned *outside, int w, int h, int depth, const auto &dst)
{
    grid g = {w, h, depth};
    jitsvc::run_samples(dst, [&](int x, int row) {
        float v = g.bit(outside, x, row) ? 0 : jitsvc::full_scale();
        return make_float4(v, v, v, 1);
    });
}
