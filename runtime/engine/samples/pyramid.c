#include "engine/samples/pyramid.h"

#include "array/region.h"
#include "engine/samples/pyramid.cuh"
#include "engine/samples/samples.h"

static const char *const kernels[] = {"jitsvc_halve", "jitsvc_cut_tiles"};

const runtime_code pyramid_code = {"engine/samples/pyramid.cu", kernels, COUNT_OF(kernels), 1};

jitsvc_status pyramid_halve(lane *l, const array *from, bool picks, array *out, jitsvc_error *err)
{
    const layout half = layout_of_box(&from->layout, box_cells(box_of_plane(&from->layout), 2, 2));
    jitsvc_status status = lane_new_array(l, &half, out, err);
    if (status != JITSVC_OK)
        return status;
    halve_job job = {samples_view(out, true), samples_view(from, true), .picks = picks};
    status = samples_launch(l, &pyramid_code, "jitsvc_halve", &half, &job, sizeof job, err);
    if (status != JITSVC_OK)
        array_release(out);
    return status;
}

jitsvc_status pyramid_cut_tiles(lane *l, const array *from, int64_t tile_width, int64_t tile_height,
                                int planes, bool repeats_edge, array *out, jitsvc_error *err)
{
    const pixel_box tiles = box_cells(box_of_plane(&from->layout), tile_width, tile_height);
    const layout column = layout_image(from->layout.type, tile_width,
                                       tiles.width * tiles.height * planes * tile_height,
                                       layout_channels(&from->layout) / planes);
    jitsvc_status status = lane_new_array(l, &column, out, err);
    if (status != JITSVC_OK)
        return status;
    cut_job job = {samples_view(out, true),         samples_view(from, true),
                   .tile_height = (int)tile_height, .across = (int)tiles.width,
                   .repeats_edge = repeats_edge,    .planes = planes};
    status = samples_launch(l, &pyramid_code, "jitsvc_cut_tiles", &column, &job, sizeof job, err);
    if (status != JITSVC_OK)
        array_release(out);
    return status;
}
