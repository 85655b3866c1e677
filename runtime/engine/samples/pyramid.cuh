/* What pyramid.c asks of pyramid.cu; both C and CUDA include this. */
#pragma once

#include "engine/samples/view.cuh"

typedef struct {
    plane_view to, from;
    int picks; /* the commonest sample of each four, and not their mean */
    int unused;
} halve_job;

/* `to` is one tile wide, and has the tiles of `from` one below another, each as its `planes`. */
typedef struct {
    plane_view to, from;
    int tile_height, across;
    int repeats_edge; /* beyond `from`; else zeros */
    int planes;       /* that share a pixel's bytes equally */
} cut_job;
