/* Contrast-limited adaptive histogram equalisation (Zuiderveld, Graphics Gems IV), which rounds
 * where scikit-image does.
 *
 * Brightness is stretched to 14 bits and counted in bins, region by region. Each region's counts
 * are clipped and summed into a map from bin to level. A pixel's level is a blend of what the maps
 * of the four nearest regions give it, and last the levels are stretched to the full scale. */
#include "../common/colour.cuh"
#include "../common/samples.cuh"

constexpr int top_level = 16383, most_bins = 4096, no_level = 0xffff;

/* The least and the greatest of some keys. The least is kept inverted, so that both start as 0. */
struct extremes {
    unsigned not_least, greatest;

    __device__ void take(unsigned key)
    {
        not_least = max(not_least, ~key), greatest = max(greatest, key);
    }
    /* Joins those of all the block's threads into `all`. */
    __device__ void publish(unsigned *all) const
    {
        extremes block = jitsvc_reduce_block(*this, [](extremes a, extremes b) {
            return extremes{max(a.not_least, b.not_least), max(a.greatest, b.greatest)};
        });
        if (threadIdx.x == 0)
            atomicMax(all, block.not_least), atomicMax(all + 1, block.greatest);
    }
};

/* The value of HSV; NaN for a pixel that is to be left out. */
__device__ inline float brightness(float4 p)
{
    float v = fmaxf(p.x, fmaxf(p.y, p.z));
    return p.w == 0 || !isfinite(v) ? NAN : v;
}

__global__ void find_range(const auto &src, unsigned *range)
{
    extremes own = {};
    jitsvc_for_each_pixel(src.width, src.height, [&](int x, int y) {
        if (float v = brightness(src.inside(x, y)); !isnan(v))
            own.take(jitsvc_key_of(v));
    });
    own.publish(range);
}

/* Which bin a brightness falls in. An image within the full scale is first rounded to 16 bits. */
struct binning {
    float per_unit;
    bool rounds;
    double least, span;
    int bin_size;

    __device__ binning(const unsigned *range, float full, int bins)
        : per_unit(65535 / full), bin_size(1 + (top_level + 1) / bins)
    {
        float low = jitsvc_value_of(~range[0]), high = jitsvc_value_of(range[1]);
        rounds = low >= 0 && high <= full;
        least = counted(low), span = counted(high) - least;
    }
    __device__ double counted(float v) const
    {
        return rounds ? rintf(v * per_unit) : v;
    }
    __device__ int operator()(float v) const
    {
        double level = span > 0 ? rint((counted(v) - least) / span * top_level) : counted(v);
        return (int)fmin(fmax(level, 0.0), (double)top_level) / bin_size;
    }
};

/* One axis of the image. `src` may be a tile, which has `count` of its pixels from `first` on. */
struct axis {
    int length, region_size, first, count;

    __device__ int regions() const
    {
        return (length - 1) / region_size + 1;
    }
    __device__ int first_region() const
    {
        return first / region_size;
    }
    /* Those that the tile is in, and the next, which may mirror some of it. */
    __device__ int regions_fed() const
    {
        return min((first + count - 1) / region_size + 2, regions()) - first_region();
    }
};

/* The pixels of the tile that count in a region, along one axis. The last region is filled out with
 * the image's mirror image: a b c | b a. */
struct region_span {
    long long start, end; /* of the region */
    int length, from, to;

    __device__ region_span(axis a, int region)
        : start((long long)region * a.region_size), end(start + a.region_size), length(a.length)
    {
        from = max(end > length ? min(start, 2LL * length - 1 - end) : start, (long long)a.first);
        to = min(end, (long long)a.first + a.count);
    }
    /* How often the region has one of those pixels. */
    __device__ int times(int pixel) const
    {
        if (end <= length)
            return 1;
        long long period = max(2LL * (length - 1), 1LL);
        bool mirrored = pixel > 0 && pixel < length - 1;
        int count = 0;
        for (long long at = 0; at < end; at += period)
            count +=
                (at + pixel >= start && at + pixel < end) + (mirrored && at + period - pixel < end);
        return count;
    }
};

/* A block takes `slab_rows` rows of one region at a time. */
__global__ void count_bins(const auto &src, const unsigned *range, int full, int bins, int w, int h,
                           int columns, int rows, int left, int top, int slab_rows,
                           unsigned *counts)
{
    __shared__ unsigned own[most_bins];
    binning bin_of(range, full, bins);
    axis x_axis = {w, columns, left, src.width}, y_axis = {h, rows, top, src.height};
    int across = x_axis.regions_fed(), slabs = (min(rows, src.height) - 1) / slab_rows + 1;
    long long jobs = (long long)across * y_axis.regions_fed() * slabs;

    for (long long job = blockIdx.x; job < jobs; job += gridDim.x) {
        int column = x_axis.first_region() + job / slabs % across;
        int row = y_axis.first_region() + job / slabs / across;
        region_span xs(x_axis, column), ys(y_axis, row);
        int first = ys.from + job % slabs * slab_rows, width = max(xs.to - xs.from, 0);
        int pixels = max(min(slab_rows, ys.to - first), 0) * width;
        for (int bin = threadIdx.x; bin < bins; bin += jitsvc_block_size)
            own[bin] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < pixels; i += jitsvc_block_size) {
            int x = xs.from + i % width, y = first + i / width;
            float v = brightness(src.inside(x - left, y - top));
            if (isnan(v))
                continue;
            if (unsigned times = xs.times(x) * ys.times(y); times == 1)
                jitsvc_increment(own + bin_of(v));
            else
                atomicAdd(own + bin_of(v), times);
        }
        __syncthreads();
        long long region = (long long)row * x_axis.regions() + column;
        for (int bin = threadIdx.x; bin < bins; bin += jitsvc_block_size)
            if (own[bin] > 0)
                atomicAdd(counts + region * bins + bin, own[bin]);
    }
}

/* Cuts the counts off at `limit`, and shares what was cut among the bins that have room: first
 * evenly, and then the remainder one at a time, to bins that are spread over the range. */
__device__ inline void clip_counts(int *counts, int bins, int limit)
{
    int excess = 0, with_room = 0;
    for (int bin = 0; bin < bins; bin++)
        excess += max(counts[bin] - limit, 0);
    int share = excess / bins;
    for (int bin = 0; bin < bins; bin++) {
        int clipped = min(counts[bin], limit);
        /* A bin that its share brings within a share of the limit is filled up too. */
        counts[bin] = clipped + 2LL * share < limit ? clipped + share : limit;
        excess -= counts[bin] - clipped, with_room += counts[bin] < limit;
    }
    for (int start = 0; excess > 0 && with_room > 0; start = (start + 1) % bins)
        for (int bin = start, step = max(with_room / excess, 1); bin < bins; bin += step)
            if (counts[bin] < limit)
                excess--, with_room -= ++counts[bin] == limit;
}

/* Turns each region's counts into its map, which for a region with no pixels is all `no_level`. */
__global__ void make_maps(unsigned *all_counts, int regions, int bins, float clip_limit)
{
    int region = blockIdx.x * blockDim.x + threadIdx.x;
    if (region >= regions)
        return;
    int *counts = (int *)all_counts + (long long)region * bins, pixels = 0;
    for (int bin = 0; bin < bins; bin++)
        pixels += counts[bin];
    /* The decimal that was typed: as a float, 0.01 of 10000 would be under 100. */
    double fraction = rint(clip_limit * 1e7) / 1e7;
    if (clip_limit > 0)
        clip_counts(counts, bins, max((int)(fraction * pixels), 1));
    double scale = (double)top_level / max(pixels, 1), sum = 0;
    for (int bin = 0; bin < bins; bin++) {
        sum += counts[bin];
        counts[bin] = pixels > 0 ? (int)fmin(sum * scale, (double)top_level) : no_level;
    }
}

/* The two regions whose centres lie either side of a pixel along one axis, and their weights. */
struct between {
    int regions[2];
    double weights[2];

    __device__ between(int place, int size, int count)
    {
        unsigned shifted = (unsigned)place + size / 2;
        int next = shifted / size;
        regions[0] = max(next - 1, 0), regions[1] = min(next, count - 1);
        weights[1] = (double)(shifted % size) / size, weights[0] = 1 - weights[1];
    }
};

__global__ void blend_maps(const auto &src, const unsigned *range, int full, int bins, int w, int h,
                           int columns, int rows, int left, int top, const unsigned *maps,
                           unsigned short *levels, unsigned *level_range)
{
    binning bin_of(range, full, bins);
    int across = (w - 1) / columns + 1, down = (h - 1) / rows + 1;
    extremes own = {};
    jitsvc_for_each_pixel(src.width, src.height, [&](int x, int y) {
        int level = no_level;
        if (float v = brightness(src.inside(x, y)); !isnan(v)) {
            between sideways(left + x, columns, across), upright(top + y, rows, down);
            const unsigned *of_bin = maps + bin_of(v);
            float sum = 0, missing = 0;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                long long region = upright.regions[i / 2] * across + sideways.regions[i % 2];
                double weight = sideways.weights[i % 2] * upright.weights[i / 2];
                if (unsigned mapped = of_bin[region * bins]; mapped == no_level)
                    missing += (float)weight;
                else
                    sum += (float)(mapped * weight);
            }
            level = (int)(missing > 0 ? sum / (1 - missing) : sum);
            own.take(level);
        }
        levels[(long long)y * src.width + x] = level;
    });
    own.publish(level_range);
}

/* Gives each pixel its new brightness, and keeps its hue and saturation. */
template <class Source>
__global__ void stretch_levels(const Source &src, const unsigned short *levels,
                               const unsigned *level_range, int full, const auto &dst)
{
    int least = ~level_range[0], span = level_range[1] - least;
    jitsvc::run_samples(dst, [&](int x, int y) {
        float4 p = src.inside(x, y);
        int level = levels[(long long)y * src.width + x];
        float from = brightness(p);
        float to = full * (span > 0 ? (float)(level - least) / span : min(level, 1));
        return jitsvc_map_colours(p, [=](float v) {
            return level == no_level ? v : Source::channels < 3 || from <= 0 ? to : v / from * to;
        });
    });
}
