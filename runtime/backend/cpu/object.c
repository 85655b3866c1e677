#include "backend/cpu/object.h"

#include "base/memory.h"

#include <elf.h>
#include <string.h>

static bool read_at(const strbuf *object, uint64_t offset, void *out, size_t bytes)
{
    if (offset > object->size || bytes > object->size - offset)
        return false;
    memcpy(out, object->data + offset, bytes);
    return true;
}

static bool find_symbol_table(const strbuf *object, Elf64_Shdr *table, Elf64_Shdr *names)
{
    Elf64_Ehdr header;
    if (!read_at(object, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; read_at(object, header.e_shoff + i * sizeof *table, table, sizeof *table);
         i++)
        if (table->sh_type == SHT_SYMTAB)
            return read_at(object, header.e_shoff + table->sh_link * sizeof *names, names,
                           sizeof *names);
    return false;
}

object_symbol *object_symbols(const strbuf *object, size_t *count)
{
    object_symbol *symbols = NULL;
    *count = 0;
    Elf64_Shdr table, names;
    if (!find_symbol_table(object, &table, &names))
        return NULL;
    Elf64_Sym entry;
    for (uint64_t at = 0;
         at < table.sh_size && read_at(object, table.sh_offset + at, &entry, sizeof entry);
         at += sizeof entry) {
        int type = ELF64_ST_TYPE(entry.st_info);
        bool defined = entry.st_shndx != SHN_UNDEF;
        uint64_t name_offset = names.sh_offset + entry.st_name;
        if (entry.st_name == 0 || name_offset >= object->size ||
            (defined && type != STT_FUNC && type != STT_OBJECT && type != STT_TLS))
            continue;
        *PUSH(NULL, symbols, *count) =
            (object_symbol){.name = object->data + name_offset,
                            .defined = defined,
                            .external = ELF64_ST_BIND(entry.st_info) != STB_LOCAL,
                            .function = type == STT_FUNC,
                            .thread_local_storage = type == STT_TLS};
    }
    return symbols;
}
