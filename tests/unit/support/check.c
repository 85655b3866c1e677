#include "check.h"

#include "base/file.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static arena paths;
static char *scratch_dir;

void check_failed(const char *file, int line)
{
    _fail(file, line);
    abort();
}

void check_message(jitsvc_status got, const jitsvc_error *err, jitsvc_status want, const char *text,
                   const char *file, int line)
{
    if (got == want && (got == JITSVC_OK || strstr(err->message, text)))
        return;
    print_error("status %d \"%s\", expected %d \"%s\"\n", (int)got,
                got == JITSVC_OK ? "" : err->message, (int)want, text);
    check_failed(file, line);
}

static void remove_scratch(void)
{
    dir_remove(scratch_dir);
    arena_free(&paths);
}

const char *scratch_path(const char *name)
{
    if (!scratch_dir) {
        const char *parent = getenv("TMPDIR");
        scratch_dir = arena_format(&paths, "%s/jitsvc-test-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(scratch_dir));
        atexit(remove_scratch);
    }
    return arena_format(&paths, "%s/%s", scratch_dir, name);
}

const char *scratch_file(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    jitsvc_error err;
    assert_ok(file_write(path, text, strlen(text), &err), err);
    return path;
}

void skip_without_gpu(void)
{
    if (getenv("JITSVC_REQUIRE_GPU"))
        fail_msg("%s", "this test needs a GPU, and none was found");
    skip();
}
