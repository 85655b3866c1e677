/* The kernels, which erode and dilate share, are in the header. */
#include "../common/rank.cuh"
