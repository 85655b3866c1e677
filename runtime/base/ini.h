/* Reads .ini text into sections of keys. Keys and section headings ignore letter case, and neither
 * may be repeated. Indentation means nothing; a line that ends in " \" continues on the next. */
#ifndef BASE_INI_H
#define BASE_INI_H

#include "base/text.h"

enum { INI_MAX_BYTES = 4 << 20, INI_MAX_SECTIONS = 1024, INI_MAX_KEYS = 1024 };

typedef struct {
    const char *key;
    const char *value;   /* without a comment, or quotes round the whole */
    const char *written; /* with those quotes */
    place at;
} ini_entry;

/* [type] or [type name] */
typedef struct {
    const char *type, *name; /* `name` is "" without one */
    ini_entry *entries;
    size_t entry_count;
    place at;
} ini_section;

typedef struct {
    const char *text; /* decoded */
    ini_section *sections;
    size_t section_count;
} ini_file;

/* The results live in `memory`, and `name` must live as long. After a failure `out` holds the
 * sections before the bad line. */
jitsvc_status ini_decode(arena *memory, const void *data, size_t bytes, const char *name,
                         ini_file *out, jitsvc_error *err);
jitsvc_status ini_load(arena *memory, const char *path, ini_file *out, jitsvc_error *err);

const ini_entry *ini_find(const ini_section *section, const char *key);
const char *ini_value(const ini_section *section, const char *key, const char *otherwise);
/* As ini_find(), but a key that is missing or empty is an error. */
jitsvc_status ini_require(const ini_section *section, const char *key, const ini_entry **out,
                          jitsvc_error *err);
/* Refuses a key that is not in `known`, which ends with NULL. */
jitsvc_status ini_check_keys(const ini_section *section, const char *const *known,
                             jitsvc_error *err);
/* Which of `types` the section is; any other is an error. */
jitsvc_status ini_section_type(const ini_section *section, const char *const *types, int *out,
                               jitsvc_error *err);

/* These leave `out` as it is when `entry` is NULL. */
jitsvc_status ini_choice(const ini_entry *entry, const char *const *choices, int *out,
                         jitsvc_error *err);
jitsvc_status ini_bool(const ini_entry *entry, bool *out, jitsvc_error *err);
jitsvc_status ini_integer(const ini_entry *entry, int min, int max, int *out, jitsvc_error *err);

/* Cuts at the commas outside brackets and quotes; items lose their spaces and quotes. */
text_list ini_split(arena *memory, const char *text);

/* What follows the quoted run that starts `text`, or NULL if there is none. In one, a doubled
 * quote stands for itself. */
const char *ini_after_quotes(const char *text);
/* `text` without the quotes round the whole of it, if it has them. */
const char *ini_unquote(arena *memory, const char *text);
/* Appends `value`, in quotes if it would otherwise be misread as a value, or as a list's item. */
void ini_add_value(strbuf *out, const char *value, bool in_list);

#endif
