/* Called once for each pixel of the output. src.at() repeats the edge outside the image, and
 * src.bilinear() reads between pixels. */
__device__ float4 NAME(const auto &src, int x, int y, float strength)
{
    float4 before = src.at(x - 1, y - 1), after = src.at(x + 1, y + 1);
    float light = 0.5f + strength * (after.y - before.y);
    return make_float4(light, light, light, src.at(x, y).w);
}
