#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(jitsvc_error *err, const char *text)
{
    size_t used = strlen(err->message);
    size_t length = strnlen(text, sizeof err->message - 1 - used);
    memcpy(err->message + used, text, length);
    err->message[used + length] = '\0';
}

void error_write(jitsvc_error *err, jitsvc_status status, place at, const char *format, ...)
{
    if (!err)
        return;
    jitsvc_error made = {.status = status}; /* apart from `err`, which an argument may point into */
    va_list args;
    va_start(args, format);
    vsnprintf(made.message, sizeof made.message, format, args);
    va_end(args);
    if (at.file && at.line > 0)
        error_prefix(&made, "%s:%d", at.file, at.line);
    else if (at.file)
        error_prefix(&made, "%s", at.file);
    *err = made;
}

void error_write_errno(jitsvc_error *err, const char *format, ...)
{
    if (!err)
        return;
    int cause = errno;
    char text[128];
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = JITSVC_ERR_IO;
    append(err, ": ");
    append(err, strerror_r(cause, text, sizeof text));
    errno = cause;
}

void error_prefix(jitsvc_error *err, const char *format, ...)
{
    if (!err)
        return;
    jitsvc_error made = {.status = err->status};
    va_list args;
    va_start(args, format);
    vsnprintf(made.message, sizeof made.message, format, args);
    va_end(args);
    append(&made, ": ");
    append(&made, err->message);
    *err = made;
}

void report_warning(const reporter *to, const char *format, ...)
{
    if (!to || !to->warn)
        return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    to->warn(to->user, message);
}
