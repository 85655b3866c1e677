/* Seeded mutations of the fuzzer's seeds: a quick stand-in for `make fuzz`. */
#include "support/check.h"
#include "support/exercise.h"

#include "base/file.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3000 };

static size_t below(unsigned short state[3], size_t limit)
{
    return limit ? (size_t)nrand48(state) % limit : 0;
}

/* Replaces a short run with nothing, a telling token, any byte, or another run of the text. */
static void mutate(unsigned short state[3], strbuf *text)
{
    static const char *const tokens[] = {"\n",   "[",  "]",     "=",  ",",        "\"", "(",
                                         ")",    " ;", "@",     "${", "}",        "-",  "0",
                                         "1e99", ".",  " \\\n", "\r", "\xC2\xA0", "*"};
    size_t at = below(state, text->size), cut = below(state, 4) * below(state, 3);
    size_t from = below(state, text->size), kind = below(state, 4);
    cut = cut < text->size - at ? cut : text->size - at;
    strbuf made = {0};
    strbuf_add(&made, text->data, at);
    if (kind == 1)
        strbuf_puts(&made, tokens[below(state, COUNT_OF(tokens))]);
    else if (kind == 2)
        *strbuf_extend(&made, 1) = (char)below(state, 256);
    else if (kind == 3)
        strbuf_add(&made, text->data + from, below(state, text->size - from) % 24);
    strbuf_add(&made, text->data + at + cut, text->size - at - cut);
    strbuf_free(text);
    *text = made;
}

static void mutated_text_is_accepted_or_refused_cleanly(void **state)
{
    static const struct {
        const char *seed;
        bool (*exercise)(const void *, size_t);
    } parsers[] = {
        {"tests/fuzz/seeds/manifest/everything.txt", exercise_manifest},
        {"tests/fuzz/seeds/pipeline/graph.txt", exercise_pipeline},
        {"tests/fuzz/seeds/expression/mixed.txt", exercise_expression},
        {"tests/fuzz/seeds/source/application.txt", exercise_source},
        {"tests/fuzz/seeds/source/pixel.txt", exercise_source},
        {"tests/fuzz/seeds/cube/swap.cube", exercise_cube},
        {"tests/fuzz/seeds/numbers/kernel.txt", exercise_numbers},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(parsers); i++) {
        strbuf seed = {0};
        jitsvc_error err;
        unsigned short random[3] = {1, 2, (unsigned short)i};
        assert_ok(file_read(parsers[i].seed, 1 << 16, &seed, &err), err);
        assert_true(parsers[i].exercise(seed.data, seed.size));
        size_t accepted = 0;
        for (int round = 0; round < ROUNDS; round++) {
            strbuf text = {0};
            strbuf_add(&text, seed.data, seed.size);
            for (int changes = 0; changes <= round % 3; changes++)
                mutate(random, &text);
            accepted += parsers[i].exercise(text.data, text.size);
            strbuf_free(&text);
        }
        assert_in_range(accepted, ROUNDS / 50, ROUNDS - ROUNDS / 50);
        strbuf_free(&seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mutated_text_is_accepted_or_refused_cleanly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
