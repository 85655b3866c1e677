/* Manifests, the values of parameters and constants, and the registry. */
#include "support/check.h"

#include "base/file.h"
#include "plugin/manifest.h"
#include "plugin/numbers.h"
#include "plugin/param.h"
#include "plugin/registry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIXEL "[plugin]\nkind = pixel\n"
#define LIBRARY "[plugin]\nkind = library\n"
#define PARAM PIXEL "[param a]\n"
/* These end on lines 8 and 12. */
#define BUFFERS                                                                                    \
    "[input x]\ntype = c64\nshape = n, m\n"                                                        \
    "[output y]\ntype = c64\nshape = n\n"
#define KERNEL "[plugin]\nkind = kernel\n" BUFFERS
#define PASS KERNEL "[pass go]\nblock = 1\ngrid = n\nargs = x, y\n"
#define SPLIT                                                                                      \
    "[plugin]\nkind = kernel\nsplit = n\n[input x]\ntype = image\nshape = n, m\n[output y]\ntype " \
    "= f32\n"

static arena memory;

static jitsvc_status read_manifest(const char *text, const plugin **out, jitsvc_error *err)
{
    ini_file file;
    jitsvc_status status = ini_decode(&memory, text, strlen(text), "t.ini", &file, err);
    if (status != JITSVC_OK)
        return status;
    return manifest_read(&memory, &file, &(manifest_origin){"t", "t.ini", true, NULL}, out, err);
}

static void mistakes_name_their_line(void **state)
{
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"[param a]\ntype = int", ":1: expected a [plugin] section"},
        {"[plugin]", ":1: [plugin] needs a value for 'kind': pixel, sample"},
        {"[plugin]\nkind = pixle", ":2: kind is 'pixle'; did you mean 'pixel'?"},
        {PIXEL "version = 2\nnovelty = 1", ":3: version is '2', expected 1"},
        {PIXEL "discription = x", ":3: unknown key 'discription' in [plugin]; did you mean"},
        {PIXEL "[parm a]", ":3: unknown section [parm]; did you mean 'param'?"},
        {PIXEL "[pass a]", ":3: a plugin with `kind = pixel` cannot have a [pass]"},
        {PIXEL "width = 1", ":3: 'width' is only for `kind = sample`"},
        {PIXEL "entry = f(); int g", ":3: entry is 'f(); int g', expected letters"},
        {PIXEL "exports = f g", ":3: a name in 'exports' is 'f g'"},
        {PIXEL "requires = a, a", ":3: requires names 'a' twice"},
        {PIXEL "backends = gpu", ":3: backends is 'gpu'"},
        {PIXEL "channels = 3", ":3: channels is '3'"},
        {PIXEL "[input a]\n[input b]", ":4: a pixel service has one input"},
        {PIXEL "[input a]\ntype = f32", ":4: type is f32, expected image"},
        {PIXEL "[param in]\ntype = int", ":3: 'in' is a reserved name"},
        {PIXEL "[param Service]\ntype = int", ":3: 'Service' is a reserved name"},
        {PIXEL "[param a-b]\ntype = int", ":3: the name of this [param] is 'a-b'"},
        {PARAM, ":3: [param a] needs a value for 'type'"},
        {PARAM "type = flaot", ":4: type is 'flaot'; did you mean 'float'?"},
        {PARAM "type = float\ndefault = 0,5", ":5: a is '0,5', expected a number (decimals take"},
        {PARAM "type = float\nmin = 1\ndefault = 0", ":6: a is 0, expected at least 1"},
        {PARAM "type = float\nmin = 2\nmax = 1", ":6: max is 1, expected at least min, 2"},
        {PARAM "type = float\nmin = low", ":5: min is 'low', expected a number"},
        {PARAM "type = int\ndefault = 1.5", ":5: a is 1.5, expected a whole number"},
        {PARAM "type = int\ndefault = 2 * b", ":5: in '2 * b': unknown name 'b'"},
        {PARAM "type = int\ndefault = a + 1", ":5: a is 'a + 1', which depends on a value that"},
        {PARAM "type = bool\nmin = 0", ":5: 'min' is only for numbers"},
        {PARAM "type = float3\ndefault = w, h", ":5: default has 2 values, expected 3"},
        {PARAM "type = enum", ":3: [param a] needs a value for 'choices'"},
        {PARAM "type = enum\nchoices = x y", ":5: a choice is 'x y'"},
        {PARAM "type = enum\nchoices = x, X", ":5: the choice 'X' is repeated"},
        {PARAM "type = enum\nchoices = x, y\ndefault = z", ":6: a is 'z'; expected x or y"},
        {PARAM "type = code\narguments = int x) {", ":5: arguments is"},
        {PARAM "type = float[]\ndefault = a.txt", ":5: the default of a is 'a.txt'"},
        {PARAM "type = int\n[size a]\nvalue = 1",
         ":5: 'a' is also the name of the [param] on line 3"},
        {PARAM "type = int\n[input a]", ":5: 'a' is also the name of the [param]"},
        {PIXEL "[check]\nthat = w > 1\nmessage = {width}", ":5: in 'width': unknown name"},
        {LIBRARY "[constant long]\ntype = int", ":3: 'long' is a keyword of C++"},
        {LIBRARY "[constant k]\ntype = float[0]", ":4: type is 'float[0]', expected a length"},
        {LIBRARY "[constant k]\ntype = double[9000]", ":4: double[9000] is larger than the 65536"},
        {LIBRARY "[constant k]\ntype = int[2]\ndefault = 1, 2, 3",
         ":5: k has 3 values, expected 2"},
        {KERNEL, ":1: a kernel service needs a [pass NAME]"},
        {"[plugin]\nkind = kernel\nsplit = q\n" BUFFERS, ":3: split is 'q', which is in no input"},
        {"[plugin]\nkind = kernel\nsplit = m\n" BUFFERS,
         ":3: split is m, expected a size that every"},
        {SPLIT "shape = n, n + 1", ":3: split is n, expected it at most once and alone"},
        {SPLIT "shape = n, count(x)", ":3: split is n, expected it at most once and alone"},
        {SPLIT "shape = n, x.h", ":3: split is n, expected it at most once and alone"},
        {SPLIT "shape = n, a\n[size a]\nvalue = b\n[size b]\nvalue = 2 * n",
         ":3: split is n, expected it at most once and alone"},
        {SPLIT "shape = n, x.w, k\n[param k]\ntype = int\ndefault = n", /* a sound split */
         ":1: a kernel service needs a [pass NAME]"},
        {KERNEL "[scratch y]\ntype = f32", ":9: 'y' is also the name of the [output]"},
        {KERNEL "[scratch z]\ntype = f24", ":10: type is 'f24'"},
        {KERNEL "[scratch z]\ntype = image", ":9: the image z needs `shape = h, w`"},
        {KERNEL "[scratch z]\ntype = f32\nshape = k", ":11: in 'k': unknown name 'k'"},
        {PASS "[scratch z]\ntype = i32\nshape = n\nlabels = true",
         ":16: 'labels' is only for one i32 scratch"},
        {KERNEL "[pass p]\nblock = 1\nargs = x, y", ":9: [pass p] has neither grid nor cover"},
        {KERNEL "[pass p]\nblock = 1\ngrid = 1\nargs = x, yy",
         ":12: args has 'yy', which is no buffer"},
        {KERNEL "[pass p]\nblock = 1\ngrid = 1\nargs = x", ":6: no pass writes the output y"},
        {KERNEL "[pass p]\nfft = forward\nargs = y, x", ":11: expected `args = from, to`"},
        {KERNEL "[pass p]\nfft = forward\nargs = x, y\naxes = 2", ":12: an axis is '2'"},
        {KERNEL "[pass p]\nfft = forward", ":9: expected `args = from, to`"},
        {PASS "cover = n", ":13: [pass go] has both grid and cover"},
        {PASS "kernel = f; int g", ":13: kernel is 'f; int g'"},
        {PASS "kernel = f<1>>2", ":13: kernel is"},
        {PASS "repeat = 2\nswap = x, y", ":14: swap is 'x, y', expected two outputs or scratch"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const plugin *p;
        jitsvc_error err = {0};
        if (read_manifest(cases[i].text, &p, &err) == JITSVC_OK ||
            strstr(err.message, cases[i].message) != err.message + strlen("t.ini"))
            fail_msg("case %zu: \"%s\", expected \"%s\"", i, err.message, cases[i].message);
    }
}

static void arguments_find_what_they_name(void **state)
{
    const plugin *p;
    jitsvc_error err;
    (void)state;
    assert_ok(read_manifest(KERNEL
                            "[param y]\ntype = int\n[pass]\nbackends = cuda\nblock = 1\ngrid = 1\n"
                            "args = X, y, param.y, (y), min(n, m), iteration",
                            &p, &err),
              err);
    static const pass_arg_kind want[] = {PASS_ARG_BUFFER, PASS_ARG_BUFFER, PASS_ARG_PARAM,
                                         PASS_ARG_SIZE,   PASS_ARG_SIZE,   PASS_ARG_ITERATION};
    assert_int_equal(p->passes[0].arg_count, COUNT_OF(want));
    for (size_t i = 0; i < COUNT_OF(want); i++)
        assert_int_equal(p->passes[0].args[i].kind, want[i]);
    assert_string_equal(p->passes[0].kernel, "t");
    assert_int_equal(p->backends, RUNS_ON_CUDA); /* the CPU would write nothing */
}

static jitsvc_status parse_value(const char *keys, const char *text, param_value *out,
                                 jitsvc_error *err)
{
    const plugin *p;
    assert_ok(read_manifest(arena_format(&memory, PARAM "type = %s", keys), &p, err), *err);
    return param_parse(&memory, p->params, text, NOWHERE, out, err);
}

static void values_are_taken_or_refused_by_type(void **state)
{
    static const struct {
        const char *keys, *text;
        jitsvc_status status;
        double last; /* of its numbers */
    } cases[] = {
        {"int\nmin = 1\nmax = 32", "32", JITSVC_OK, 32},
        {"int\nmin = 1\nmax = 32", "33", JITSVC_ERR_RANGE, 0},
        {"int", "1e3", JITSVC_OK, 1000},
        {"int", "2147483648", JITSVC_ERR_RANGE, 0},
        {"int", "1,000", JITSVC_ERR_SYNTAX, 0},
        {"int", "inf", JITSVC_ERR_RANGE, 0},
        {"float", "3.4028235e38", JITSVC_OK, 3.4028235e38},
        {"float", "1e39", JITSVC_ERR_RANGE, 0},
        {"float", "nan", JITSVC_ERR_SYNTAX, 0},
        {"float", "", JITSVC_ERR_SYNTAX, 0},
        {"float", "50%", JITSVC_ERR_SYNTAX, 0},
        {"bool", "Yes", JITSVC_OK, 1},
        {"bool", "OFF", JITSVC_OK, 0},
        {"bool", "2", JITSVC_ERR_SYNTAX, 0},
        {"enum\nchoices = up, down", "DOWN", JITSVC_OK, 1},
        {"enum\nchoices = up, down", "1", JITSVC_ERR_RANGE, 0},
        {"enum\nchoices = top, top-left", "Top_Left", JITSVC_OK, 1},
        {"float2", "3,4", JITSVC_OK, 4},
        {"float2", "3", JITSVC_ERR_SYNTAX, 0},
        {"float2\nformat = size", "30x20", JITSVC_OK, 20},
        {"float2\nformat = size", "0 \u00D7 20", JITSVC_OK, 20},
        {"float2\nformat = size", "30", JITSVC_OK, 30},
        {"float2\nformat = size", "1x2x3", JITSVC_ERR_SYNTAX, 0},
        {"float2", "(3 4)", JITSVC_OK, 4},
        {"float2", "0,5, 0,5", JITSVC_ERR_SYNTAX, 0},
        {"float2\nmax = 3", "3, 4", JITSVC_ERR_RANGE, 0},
        {"float[]", "1,2,1, 2,4,8", JITSVC_OK, 8},
        {"float[]", "0.5,1 2,3", JITSVC_OK, 3},
        {"float[]", "0,5; 0,25", JITSVC_ERR_SYNTAX, 0},
        {"float[]", "1,,2", JITSVC_ERR_SYNTAX, 0},
        {"float[]\nformat = cube", "", JITSVC_ERR_SYNTAX, 0},
        {"float[]\ndefault = 1", "[]", JITSVC_ERR_SYNTAX, 0},
        {"float[]\ndefault =", "", JITSVC_OK, 0},
        {"float[]", "0,25; 0.5", JITSVC_ERR_SYNTAX, 0},
        {"float[]", "-1,-1, 16,-1", JITSVC_OK, -1},
        {"float[]", "1,2,3\n,,\n#SIGMA 2\n,,", JITSVC_OK, 3},
        {"float[]", "1, 2\n#DIV/0!, 4", JITSVC_ERR_SYNTAX, 0},
        {"float[]", "1/9, 1/9", JITSVC_ERR_SYNTAX, 0},
        {"float[]\nmax = 0.1", "0.1", JITSVC_OK, 0.1f},
        {"float[]\nmax = 0.1", "0, 0.2", JITSVC_ERR_RANGE, 0},
        {"function", "f()", JITSVC_ERR_SYNTAX, 0},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        param_value got;
        jitsvc_error err;
        jitsvc_status status = parse_value(cases[i].keys, cases[i].text, &got, &err);
        double last = got.count ? got.list[got.count - 1] : got.numbers[got.numbers[1] != 0];
        if (status != cases[i].status || (status == JITSVC_OK && last != cases[i].last))
            fail_msg("'%s' as %s: status %d, value %g", cases[i].text, cases[i].keys, status, last);
    }
}

static void a_list_knows_its_rows(void **state)
{
    static const struct {
        const char *text;
        size_t columns;
    } cases[] = {
        {"1, 2, 3, 4", 0},          {"1,2,3;4,5,6", 3}, {"1;2;3 # [a]\n4;5;6\n", 3},
        {"[[1 2\n3] [4 5\n6]]", 3}, {"[[1], [2]]", 1},  {"1\n2\n3\n4", 0},
        {"1 2 3\n4 5", 0},          {"1 2; 3; 4 5", 0},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        param_value got;
        jitsvc_error err;
        assert_ok(parse_value("float[]", cases[i].text, &got, &err), err);
        if (got.columns != cases[i].columns)
            fail_msg("'%s' has rows of %zu", cases[i].text, got.columns);
    }
}

static void code_is_one_expression(void **state)
{
    static const char *const sound[] = {"p", "p.x > 0 ? f(p, 1) : float4{1, 2, 3, 4}",
                                        "[&] { float v = p.x; return v; }()", "a::b[1]\n+ 2"};
    static const char *const unsound[] = {
        "",          "p); f(", "(p",    "(p]",          "p;",          "0,5", "p // (",
        "p /* ( */", "'('",    "\"(\"", "p\n#define x", "p %> f() <%", "p\\", "p ?\?)"};
    param_value got;
    jitsvc_error err;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sound); i++) {
        assert_ok(parse_value("code", sound[i], &got, &err), err);
        assert_null(strchr(got.text, '\n'));
    }
    for (size_t i = 0; i < COUNT_OF(unsound); i++)
        assert_fails(parse_value("code", unsound[i], &got, &err), err, JITSVC_ERR_SYNTAX,
                     "expected one CUDA expression");
}

static void constants_are_stored_as_the_device_holds_them(void **state)
{
    const plugin *p;
    const void *value;
    jitsvc_error err;
    (void)state;
    assert_ok(read_manifest(
                  LIBRARY
                  "[constant a]\ntype = float3[2]\ndefault = 1, 2, 3, 4, 5, 6\n"
                  "[constant b]\ntype = unsigned int\n[constant c]\ntype = double\ndefault = 0.1",
                  &p, &err),
              err);
    assert_ok(constant_parse(&memory, &p->constants[0], "7,8,9", NOWHERE, &value, &err), err);
    assert_memory_equal(value, ((float[]){7, 8, 9, 4, 5, 6}), 24);
    assert_ok(constant_parse(&memory, &p->constants[1], "4294967295", NOWHERE, &value, &err), err);
    assert_int_equal(*(const uint32_t *)value, UINT32_MAX);
    assert_true(*(const double *)p->constants[2].default_value == 0.1);
    assert_fails(constant_parse(&memory, &p->constants[0], "7", NOWHERE, &value, &err), err,
                 JITSVC_ERR_RANGE, "a has 1 value");
    assert_fails(constant_parse(&memory, &p->constants[1], "-1", NOWHERE, &value, &err), err,
                 JITSVC_ERR_RANGE, "does not fit the type unsigned");
    assert_fails(constant_parse(&memory, &p->constants[2], "0,5", NOWHERE, &value, &err), err,
                 JITSVC_ERR_RANGE, "decimals take a point");
}

#define SEVEN_ROWS "0 0 0\n1 0 0\n0 1 0\n1 1 0\n0 0 1\n1 0 1\n0 1 1\n"

static void cube_files_give_their_table(void **state)
{
    static const struct {
        const char *text, *message;
    } wrong[] = {
        {"", "t.cube: no LUT_3D_SIZE"},
        {"\n\nLUT_3D_SIZE 2\n" SEVEN_ROWS, "t.cube:10: the table ends after 7 rows, expected 8"},
        {"LUT_3D_SIZE 2\n" SEVEN_ROWS SEVEN_ROWS, "t.cube:10: more rows than the 8"},
        {"LUT_3D_SIZE 2\n" SEVEN_ROWS "0,5 0,5 0,5", "t.cube:9: cannot read '0,5 0,5 0,5'"},
        {"LUT_3D_SIZE 2\n1 1\n1\n" SEVEN_ROWS, "t.cube:2: cannot read '1 1', expected 3 numbers"},
        {"LUT_3D_SIZE 256\n" SEVEN_ROWS, "t.cube:1: LUT_3D_SIZE needs 16777216 rows"},
        {"LUT_3D_SIZE 257\n", "t.cube:1: LUT_3D_SIZE is 257, expected 2..256"},
        {"LUT_1D_SIZE 2\n", "t.cube:1: a 1D table"},
        {"DOMAIN_MIN 0 0 0\nDOMAIN_MIN 0 0 0\n", "t.cube:2: DOMAIN_MIN is repeated"},
        {"LUT_3D_SIZE 2\nDOMAIN_MAX 1 0 1\n" SEVEN_ROWS "1 1 1", "the domain is 0..0"},
    };
    float_list table;
    jitsvc_error err;
    (void)state;
    assert_ok(
        cube_parse(&memory,
                   "# c\ntitle \"x\"\n  lut_3d_size\t2\nLUT_3D_INPUT_RANGE -1 2\n\n" SEVEN_ROWS
                   " .5 1e0 -2 # c",
                   "t.cube", &table, &err),
        err);
    assert_int_equal(table.count, 7 + 24);
    assert_memory_equal(table.items, ((float[]){2, -1, -1, -1, 2, 2, 2, 0, 0, 0, 1}), 44);
    assert_memory_equal(table.items + 28, ((float[]){0.5f, 1, -2}), 12);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_not_equal(cube_parse(&memory, wrong[i].text, "t.cube", &table, &err), JITSVC_OK);
        assert_fails(err.status, err, err.status, wrong[i].message);
    }
}

static void shared_names_are_checked_across_plugins(void **state)
{
    static const plugin_text texts[] = {
        {"top", LIBRARY "requires = left, right", NULL},
        {"left", LIBRARY "requires = right", NULL},
        {"right", LIBRARY "exports = square", NULL},
        {"hen", LIBRARY "requires = egg", NULL},
        {"egg", LIBRARY "requires = hen", NULL},
        {"lost", LIBRARY "requires = rigth", NULL},
        {"broken", "[plugin]\nkind =", NULL},
        {"hurt", LIBRARY "requires = broken", NULL},
        {"one", LIBRARY "exports = twin", NULL},
        {"two", LIBRARY "exports = twin", NULL},
        {"first", LIBRARY "[constant k]\ntype = int", NULL},
        {"second", LIBRARY "\n[constant k]\ntype = int", NULL},
    };
    static const struct {
        const char *name;
        jitsvc_status status;
        const char *message;
    } cases[] = {
        {"top", JITSVC_OK, ""},
        {"tpo", JITSVC_ERR_NOT_FOUND, "here: unknown service 'tpo'; did you mean 'top'?"},
        {"hen", JITSVC_ERR_PLUGIN, "cycle: hen -> egg -> hen"},
        {"lost", JITSVC_ERR_NOT_FOUND,
         "lost.ini:1: requires the unknown plugin 'rigth'; did you mean 'right'?"},
        {"hurt", JITSVC_ERR_PLUGIN, "broken.ini:2:"},
        {"one", JITSVC_ERR_PLUGIN, "two.ini:1: 'twin' is exported here and by one.ini:1"},
        {"first", JITSVC_ERR_PLUGIN,
         "second.ini:4: the constant 'k' is also declared at first.ini:3"},
    };
    registry *plugins;
    const plugin *p;
    jitsvc_error err;
    (void)state;
    assert_ok(registry_open(&(registry_options){.texts = texts, .text_count = COUNT_OF(texts)},
                            &plugins, &err),
              err);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(registry_find(plugins, cases[i].name, (place){"here", 0}, &p, &err), err,
                     cases[i].status, cases[i].message);
    assert_ok(registry_find_export(plugins, "square", NOWHERE, &p, &err), err);
    assert_string_equal(p->name, "right");
    assert_fails(registry_find_export(plugins, "sqare", NOWHERE, &p, &err), err,
                 JITSVC_ERR_NOT_FOUND, "did you mean 'square'?");
    registry_free(plugins);
}

static void folders_are_searched_in_order(void **state)
{
    scratch_file("a/deep/er/same.INI", LIBRARY);
    scratch_file("a/pipeline.ini", "[step x]\nservice = same\n");
    scratch_file("a/desktop.ini", "[.ShellClassInfo]\nnot ours\n");
    scratch_file("a/.hidden/other.ini", LIBRARY);
    scratch_file("a/typo.ini", "[plugn]\n[param x]\n");
    scratch_file("b/same.ini", LIBRARY);
    scratch_file("b/sourceless.ini", PIXEL);
    assert_int_equal(symlink(scratch_path("a"), scratch_path("a/loop")), 0);
    const char *dirs[] = {scratch_path("a"), scratch_path("b"), scratch_path("a/"),
                          scratch_path("none")};
    registry *plugins;
    jitsvc_error err;
    size_t count;
    (void)state;
    assert_fails(registry_open(&(registry_options){.dirs = dirs, .dir_count = 4}, &plugins, &err),
                 err, JITSVC_ERR_IO, "none: cannot read the plugin folder");
    assert_ok(registry_open(&(registry_options){.dirs = dirs, .dir_count = 3}, &plugins, &err),
              err);
    const registry_entry *found = registry_entries(plugins, &count);
    assert_int_equal(count, 4);
    assert_string_equal(found[0].path, scratch_path("a/deep/er/same.INI"));
    assert_string_equal(found[1].shadowed_by, found[0].path);
    assert_non_null(strstr(found[2].problem, "sourceless.cu is missing"));
    assert_non_null(strstr(found[3].problem, "typo.ini:1: unknown section [plugn]"));
    registry_free(plugins);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_name_their_line),
        cmocka_unit_test(arguments_find_what_they_name),
        cmocka_unit_test(values_are_taken_or_refused_by_type),
        cmocka_unit_test(a_list_knows_its_rows),
        cmocka_unit_test(code_is_one_expression),
        cmocka_unit_test(constants_are_stored_as_the_device_holds_them),
        cmocka_unit_test(cube_files_give_their_table),
        cmocka_unit_test(shared_names_are_checked_across_plugins),
        cmocka_unit_test(folders_are_searched_in_order),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&memory);
    return failures;
}
