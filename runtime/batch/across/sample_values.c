#include "batch/across/sample_values.h"

#include <assert.h>
#include <math.h>

sample_values sample_values_of(const value_form *form, bool native)
{
    const layout *l = &form->layout;
    assert(l->source.no_data != NO_DATA_MASK);
    double top = dtype_full_scale(l->type);
    return (sample_values){.type = l->type,
                           .count = value_form_bytes(form) / dtype_bytes(l->type),
                           .channels = (size_t)layout_channels(l),
                           .alpha = (size_t)layout_alpha(l),
                           .no_data = layout_no_data_sample(l),
                           .colour_scale = native ? 1 : top,
                           .alpha_scale = top};
}

void sample_values_read(const sample_values *v, const void *data, size_t first, size_t count,
                        double *out)
{
    for (size_t i = 0, at = first; i < count; i++, at++)
        out[i] = v->type == DT_F32   ? ((const float *)data)[at]
                 : v->type == DT_U16 ? ((const uint16_t *)data)[at]
                                     : dtype_number(v->type, data, at);
    for (size_t i = 0; !isnan(v->no_data) && i < count; i++)
        if (out[i] == v->no_data && !sample_is_alpha(v, first + i))
            out[i] = NAN;
    for (size_t i = 0, at = first; v->alpha > 0 && i < count; i++, at++)
        if (dtype_number(v->type, data, at - at % v->channels + v->alpha) == 0)
            out[i] = NAN;
}

void sample_values_clear_hidden(const sample_values *v, float *result)
{
    for (float *pixel = result; v->alpha > 0 && pixel < result + v->count; pixel += v->channels) {
        bool hidden = isnan(pixel[v->alpha]);
        for (size_t c = 0; hidden && c < v->channels; c++)
            pixel[c] = 0;
    }
}
