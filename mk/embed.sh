#!/bin/sh
# Prints the C file that defines embedded_files[] from the files named.
set -eu
echo '#include "base/embedded.h"'
n=0
for file; do
    echo "static const unsigned char text$n[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
    n=$((n + 1))
done
echo 'const source_file embedded_files[] = {'
n=0
for file; do
    echo "{\"${file#*/}\", (const char *)text$n},"
    n=$((n + 1))
done
echo '};'
echo "const size_t embedded_file_count = $n;"
