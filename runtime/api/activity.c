#include "api/activity.h"

#include "base/threads.h"

#include <stdatomic.h>

static atomic_size_t under_way;

void activity_begin(void)
{
    under_way++;
}

bool activity_end(void)
{
    bool last = --under_way == 0;
    if (last)
        threads_stop();
    return last;
}
