__global__ void level(auto src, long long *count, double *mean)
{
    for (int y = 0; y < src.height; y++)
        for (int x = 0; x < src.width; x++)
            if (float value = src.at(x, y).x; !isnan(value))
                *mean += (value - *mean) / ++*count;
}
