__global__ void spots(auto src, auto mask, int *column, float *value, int *found)
{
    for (int y = 0; y < src.height; y++)
        for (int x = 0; x < src.width; x++)
            if (mask.at(x, y).x > 0)
                column[*found] = x, value[(*found)++] = src.at(x, y).x;
}
