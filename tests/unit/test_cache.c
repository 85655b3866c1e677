#include "support/check.h"

#include "base/file.h"
#include "base/memory.h"
#include "jit/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static digest key_of(int number)
{
    return hash_bytes(&number, sizeof number);
}

static char *entry_path(const char *dir, int number)
{
    return mem_format("%s/code-%u/%s", dir, geteuid(), digest_hex(key_of(number)).text);
}

static bool holds(cache *c, int number, const char *text)
{
    strbuf got = {0};
    bool hit = cache_get(c, key_of(number), &got) && (!text || strcmp(got.data, text) == 0);
    strbuf_free(&got);
    return hit;
}

static void damage_and_a_wrong_name_are_misses(void **state)
{
    (void)state;
    const char *dir = scratch_path("damage");
    cache *c = cache_open(dir, NULL);
    char *first = entry_path(dir, 1), *second = entry_path(dir, 2);
    for (off_t size = 0; size < 4 + (off_t)sizeof(digest); size++) {
        cache_put(c, key_of(1), "code", 4);
        assert_true(holds(c, 1, "code"));
        assert_int_equal(truncate(first, size), 0);
        assert_false(holds(c, 1, NULL));
    }
    cache_put(c, key_of(1), "code", 4);
    assert_int_equal(rename(first, second), 0);
    assert_false(holds(c, 2, NULL));
    free(first);
    free(second);
    cache_close(c);
}

static void the_cap_drops_the_least_recently_used(void **state)
{
    (void)state;
    static char block[200 << 10];
    setenv("JITSVC_CACHE_MB", "1", 1);
    cache *c = cache_open(scratch_path("capped"), NULL);
    unsetenv("JITSVC_CACHE_MB");
    int kept = 0;
    for (int i = 0; i < 12; i++) {
        cache_put(c, key_of(i), block, sizeof block);
        usleep(12000); /* past the tick of file times */
        assert_true(holds(c, 0, NULL));
    }
    for (int i = 0; i < 12; i++)
        kept += holds(c, i, NULL);
    assert_in_range(kept, 2, 5);
    assert_true(holds(c, 11, NULL));
    assert_false(holds(c, 1, NULL));
    cache_close(c);
}

static void note_warning(void *warnings, const char *message)
{
    strbuf_puts(warnings, message);
}

static void a_cap_with_a_unit_is_not_taken_for_megabytes(void **state)
{
    (void)state;
    static char block[600 << 10];
    strbuf warnings = {0};
    setenv("JITSVC_CACHE_MB", "1G", 1);
    cache *c = cache_open(scratch_path("unit"), &(reporter){note_warning, &warnings});
    unsetenv("JITSVC_CACHE_MB");
    for (int i = 0; i < 3; i++)
        cache_put(c, key_of(i), block, sizeof block);
    for (int i = 0; i < 3; i++)
        assert_true(holds(c, i, NULL));
    assert_non_null(strstr(strbuf_text(&warnings), "JITSVC_CACHE_MB is '1G', expected a number"));
    strbuf_free(&warnings);
    cache_close(c);
}

static void a_folder_that_others_can_write_is_not_trusted(void **state)
{
    (void)state;
    const char *dir = scratch_path("open");
    cache *c = cache_open(dir, NULL);
    cache_put(c, key_of(1), "code", 4);
    cache_close(c);
    char *entry = entry_path(dir, 1), *folder = path_dir(entry);
    struct stat info;
    assert_int_equal(stat(folder, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0700);
    assert_int_equal(chmod(folder, 0777), 0);
    strbuf warnings = {0};
    c = cache_open(dir, &(reporter){note_warning, &warnings});
    assert_false(holds(c, 1, NULL));
    assert_non_null(strstr(strbuf_text(&warnings), "others could write"));
    strbuf_free(&warnings);
    cache_close(c);
    free(folder);
    free(entry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_and_a_wrong_name_are_misses),
        cmocka_unit_test(the_cap_drops_the_least_recently_used),
        cmocka_unit_test(a_cap_with_a_unit_is_not_taken_for_megabytes),
        cmocka_unit_test(a_folder_that_others_can_write_is_not_trusted),
    };
    return cmocka_run_group_tests_name("cache", tests, NULL, NULL);
}
