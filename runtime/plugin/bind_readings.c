/* What a binding takes from outside its inputs' layouts: the numbers that the service's own kernels
 * wrote, and the size of a pixel. */
#include "plugin/binder.h"

#include "base/text.h"

#include <math.h>

static void take_pixel_size(binder *b)
{
    pixel_size pixel = b->request->pixel;
    bool calibrated = pixel.x > 0 && pixel.y > 0, calibrated_z = calibrated && pixel.z > 0;
    b->slots[SLOT_CALIBRATED] = calibrated;
    b->slots[SLOT_CALIBRATED_Z] = calibrated_z;
    b->slots[SLOT_PIXEL_WIDTH] = calibrated ? pixel.x : 1;
    b->slots[SLOT_PIXEL_HEIGHT] = calibrated ? pixel.y : 1;
    b->slots[SLOT_PIXEL_DEPTH] = calibrated_z ? pixel.z : 1;
}

jitsvc_status bind_take_readings(binder *b)
{
    const plugin *p = b->service;
    if (b->request->backend != RUNS_ON_BOTH && !isnan(b->request->pixel.x))
        take_pixel_size(b);
    else
        b->complete = false;
    for (size_t i = 0; i < p->reading_count; i++) {
        double value = b->request->readings ? b->request->readings[i] : NAN;
        b->slots[buffer_slot(p, p->readings[i]) + BUFFER_SLOT_VALUE] = value;
        b->complete &= !isnan(value);
    }
    return JITSVC_OK;
}

static jitsvc_status check_single(const binder *b, size_t buffer)
{
    const buffer_spec *spec = &b->service->buffers[buffer];
    const layout *l = &b->out->buffers[buffer];
    if (l->type == DT_NONE || !layout_known(l) || (layout_count(l) == 1 && l->type != DT_C64))
        return JITSVC_OK;
    return error_at(b->err, JITSVC_ERR_SHAPE, spec->at,
                    "%s is the %s, expected one real number (shape = 1), since the host reads it",
                    spec->name, layout_describe(l).text);
}

static jitsvc_status bind_length(const binder *b, size_t buffer)
{
    const plugin *p = b->service;
    const buffer_spec *spec = &p->buffers[buffer];
    int64_t room = b->out->buffers[buffer].shape[0];
    double length = b->slots[buffer_slot(p, spec->counted_by) + BUFFER_SLOT_VALUE];
    b->out->lengths[buffer] = SIZE_UNKNOWN;
    if (isnan(length) || room == SIZE_UNKNOWN)
        return JITSVC_OK;
    if (length < 0 || length > (double)room)
        return error_at(b->err, JITSVC_ERR_RANGE, spec->at,
                        "%s is %s, expected 0..%lld, which is what the shape of %s has room for",
                        p->buffers[spec->counted_by].name, text_of_number(length).text,
                        (long long)room, spec->name);
    b->out->lengths[buffer] = (int64_t)length;
    return JITSVC_OK;
}

jitsvc_status bind_lengths(binder *b)
{
    const plugin *p = b->service;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->reading_count && status == JITSVC_OK; i++)
        status = check_single(b, p->readings[i]);
    for (size_t i = 0; i < p->pass_count && status == JITSVC_OK; i++)
        if (p->passes[i].until)
            status = check_single(b, p->passes[i].until);
    for (size_t i = 0; i < p->buffer_count && status == JITSVC_OK; i++)
        if (p->buffers[i].counted_by && b->out->buffers[i].type != DT_NONE)
            status = bind_length(b, i);
    return status;
}
