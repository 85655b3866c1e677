/* How `format = cube` lays a table out. The RGB triples follow, with red changing fastest. */
enum { SIZE = 0, DOMAIN_MIN = 1, DOMAIN_MAX = 4, TRIPLES = 7 };

/* Where a colour lies along one axis. Offsets count floats. */
struct position {
    int offset;     /* of the lattice point at or below it */
    int step;       /* from there to the next point */
    float fraction; /* of the way there */
};

__device__ position locate(const float *cube, int axis, int step, float v)
{
    float low = cube[DOMAIN_MIN + axis], high = cube[DOMAIN_MAX + axis], last = cube[SIZE] - 1;
    float at = fminf(fmaxf((v - low) * (last / (high - low)), 0.0f), last);
    int below = (int)fminf(at, last - 1);
    return {below * step, step, at - (float)below};
}

__device__ void put_greater_first(position &a, position &b)
{
    bool swap = a.fraction < b.fraction;
    int first_step = swap ? b.step : a.step, second_step = swap ? a.step : b.step;
    float greater = swap ? b.fraction : a.fraction, lesser = swap ? a.fraction : b.fraction;
    a.step = first_step, a.fraction = greater;
    b.step = second_step, b.fraction = lesser;
}

__device__ float4 lut3d(float4 p, const float *cube, int)
{
    float white = jitsvc::full_scale(), per_white = 1 / white;
    int size = (int)cube[SIZE];
    position a = locate(cube, 0, 3, p.x * per_white);
    position b = locate(cube, 1, 3 * size, p.y * per_white);
    position c = locate(cube, 2, 3 * size * size, p.z * per_white);

    /* The tetrahedron round the colour is the walk across its cell that takes the axes in order of
     * falling fraction. */
    put_greater_first(a, b);
    put_greater_first(b, c);
    put_greater_first(a, b);
    int corner0 = TRIPLES + a.offset + b.offset + c.offset;
    int corner1 = corner0 + a.step, corner2 = corner1 + b.step, corner3 = corner2 + c.step;

    float scale = isnan(p.x) || isnan(p.y) || isnan(p.z) ? NAN : white;
    auto colour = [&](int i) {
        return scale *
               ((1 - a.fraction) * cube[corner0 + i] +
                (a.fraction - b.fraction) * cube[corner1 + i] +
                (b.fraction - c.fraction) * cube[corner2 + i] + c.fraction * cube[corner3 + i]);
    };
    return make_float4(colour(0), colour(1), colour(2), p.w);
}
