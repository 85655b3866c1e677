/* What every cmocka suite includes. Suites run from the top of the source tree. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include "jitsvc.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* `err` is the jitsvc_error that `call` fills. */
#define assert_ok(call, err) check_status(call, &(err), JITSVC_OK, "", __FILE__, __LINE__)
#define assert_fails(call, err, status, text)                                                      \
    check_status(call, &(err), status, text, __FILE__, __LINE__)

void check_failed(const char *file, int line) __attribute__((noreturn));
void check_message(jitsvc_status got, const jitsvc_error *err, jitsvc_status want, const char *text,
                   const char *file, int line);

/* Inline, so that static analysis knows that a test ends at an unexpected status. */
static inline void check_status(jitsvc_status got, const jitsvc_error *err, jitsvc_status want,
                                const char *text, const char *file, int line)
{
    check_message(got, err, want, text, file, line);
    if (got != want)
        check_failed(file, line);
}

/* A path inside a folder that is removed, with the string, when the program ends. */
const char *scratch_path(const char *name);
/* Writes `text` there, making folders as needed, and returns the path. */
const char *scratch_file(const char *name, const char *text);

/* Skips the running test, or fails it under `make test-gpu`. */
void skip_without_gpu(void);

#endif
