/* An export is extern "C", and is named in the manifest. All else in this file is private. */
extern "C" __device__ float NAME_curve(float v)
{
    float smooth = v * v * (3.0f - 2.0f * v);
    return v + NAME_strength * (smooth - v);
}
