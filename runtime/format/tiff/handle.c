#include "format/tiff/handle.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static tmsize_t on_read(thandle_t user, void *data, tmsize_t wanted)
{
    tiff_handle *handle = user;
    const uint64_t offset = handle->position + handle->shift;
    if (!handle->source || !source_holds(handle->source, offset, 1))
        return 0;
    const size_t bytes = smaller(wanted, handle->source->size - offset);
    if (source_read(handle->source, offset, data, bytes, NULL) != JITSVC_OK)
        return 0; /* given -1, libtiff 4.5 clears its buffer from one byte before the start */
    handle->position += bytes;
    return (tmsize_t)bytes;
}

static tmsize_t on_write(thandle_t user, void *data, tmsize_t bytes)
{
    tiff_handle *handle = user;
    if (handle->sink) {
        if ((size_t)bytes > handle->sink_room - handle->sink_bytes)
            return -1;
        memcpy(handle->sink + handle->sink_bytes, data, bytes);
        handle->sink_bytes += bytes;
    }
    handle->position += bytes;
    return bytes;
}

static toff_t on_size(thandle_t user)
{
    const tiff_handle *handle = user;
    return handle->source ? handle->source->size : handle->position;
}

static toff_t on_seek(thandle_t user, toff_t offset, int whence)
{
    tiff_handle *handle = user;
    toff_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? handle->position : on_size(user);
    return handle->position = base + offset;
}

static int on_close(thandle_t user)
{
    (void)user;
    return 0;
}

/* Returning 1 keeps a message from the process-wide handler, which prints. */
static int on_error(TIFF *tiff, void *user, const char *module, const char *format, va_list args)
{
    (void)tiff, (void)module;
    tiff_handle *handle = user;
    if (!handle->error[0])
        vsnprintf(handle->error, sizeof handle->error, format, args);
    return 1;
}

/* Some codecs only warn when their data runs out, and make up the rest. In a group 4 fax, an end
 * of line ends the whole strip. */
static int on_warning(TIFF *tiff, void *user, const char *module, const char *format, va_list args)
{
    (void)tiff;
    static const struct {
        const char *module, *text;
        bool fatal;
    } known[] = {
        {"JPEGLib", "extraneous", false},
        {"JPEGLib", "Corrupt", true},
        {"JPEGLib", "Premature", true},
        {"JPEGPreDecode", "Improper JPEG strip", true},
        {"Fax", "Premature EOF", true},
        {"Fax4", "Premature EOL", true},
        {"Fax", "", false},
        {"LibJpeg", "Corrupt", false},
        {"PackBits", "", false},
    };
    tiff_handle *handle = user;
    char message[sizeof handle->warning];
    for (size_t i = 0, formatted = 0; module && i < COUNT_OF(known); i++) {
        if (!text_starts_with(module, known[i].module))
            continue;
        if (!formatted++)
            vsnprintf(message, sizeof message, format, args);
        if (!strstr(message, known[i].text))
            continue;
        char *kept = known[i].fatal ? handle->error : handle->warning;
        if (!kept[0])
            memcpy(kept, message, sizeof message);
        break;
    }
    return 1;
}

#if TIFFLIB_VERSION >= 20221213 /* 4.5 */

static bool open_handle(tiff_handle *handle, const char *mode)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return false;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, handle);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, handle);
    handle->tiff = TIFFClientOpenExt("libtiff", mode, handle, on_read, on_write, on_seek, on_close,
                                     on_size, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return handle->tiff != NULL;
}

static void forget_handle(tiff_handle *handle)
{
    (void)handle;
}

#else

/* Before 4.5 the handlers are the whole process's. These take the messages of the handles listed
 * here, and pass on those of the host program to the handlers that it had. */
static struct {
    pthread_mutex_t lock;
    tiff_handle *open;
    bool installed;
    TIFFErrorHandler plain[2]; /* for errors, and for warnings */
    TIFFErrorHandlerExt with_handle[2];
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER};

static tiff_handle **link_to(const void *handle)
{
    tiff_handle **link = &shared.open;
    while (*link && *link != handle)
        link = &(*link)->next_open;
    return link;
}

static void route(bool warning, thandle_t user, const char *module, const char *format,
                  va_list args)
{
    pthread_mutex_lock(&shared.lock);
    bool ours = *link_to(user) != NULL;
    pthread_mutex_unlock(&shared.lock);
    va_list again;
    va_copy(again, args);
    if (ours)
        (warning ? on_warning : on_error)(NULL, user, module, format, args);
    else if (shared.plain[warning])
        shared.plain[warning](module, format, args);
    if (!ours && shared.with_handle[warning])
        shared.with_handle[warning](user, module, format, again);
    va_end(again);
}

static void route_error(thandle_t user, const char *module, const char *format, va_list args)
{
    route(false, user, module, format, args);
}

static void route_warning(thandle_t user, const char *module, const char *format, va_list args)
{
    route(true, user, module, format, args);
}

static void forget_handle(tiff_handle *handle)
{
    pthread_mutex_lock(&shared.lock);
    tiff_handle **link = link_to(handle);
    if (*link)
        *link = handle->next_open;
    pthread_mutex_unlock(&shared.lock);
}

static bool open_handle(tiff_handle *handle, const char *mode)
{
    pthread_mutex_lock(&shared.lock);
    if (!shared.installed) {
        shared.plain[0] = TIFFSetErrorHandler(NULL);
        shared.plain[1] = TIFFSetWarningHandler(NULL);
        shared.with_handle[0] = TIFFSetErrorHandlerExt(route_error);
        shared.with_handle[1] = TIFFSetWarningHandlerExt(route_warning);
        shared.installed = true;
    }
    handle->next_open = shared.open;
    shared.open = handle;
    pthread_mutex_unlock(&shared.lock);
    handle->tiff = TIFFClientOpen("libtiff", mode, handle, on_read, on_write, on_seek, on_close,
                                  on_size, NULL, NULL);
    if (!handle->tiff)
        forget_handle(handle);
    return handle->tiff != NULL;
}

#endif

bool tiff_handle_read(tiff_handle *handle, byte_source *source, uint64_t offset)
{
    *handle = (tiff_handle){.source = source};
    /* h: only the header so far; m: no mapping; c: strips as the file has them. */
    if (open_handle(handle, "rhmc") && TIFFSetSubDirectory(handle->tiff, offset))
        return true;
    /* Newer builds of libtiff refuse a table that is larger than the file with only a warning. */
    if (!handle->error[0])
        snprintf(handle->error, sizeof handle->error,
                 "cut short, or its header is wrong: %llu bytes cannot hold what its tags describe",
                 (unsigned long long)source->size);
    return false;
}

bool tiff_handle_write(tiff_handle *handle)
{
    *handle = (tiff_handle){0};
    return open_handle(handle, "w");
}

void tiff_handle_close(tiff_handle *handle)
{
    handle->sink = NULL;
    if (handle->tiff) {
        TIFFCleanup(handle->tiff);
        forget_handle(handle);
    }
    handle->tiff = NULL;
}
