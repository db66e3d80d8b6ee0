#!/bin/sh
# Wraps a C or C++ compiler in a test's build. The arguments are the number of words in the real compiler's command,
# those words, and then the build's arguments.
count=$1
shift
is_probe=
for word; do
    case "$PWD/$word" in
    *conftest* | */CMakeScratch/* | */CMakeTmp/* | */meson-private/* | */- | *//dev/null) is_probe=yes ;;
    esac
done
position=0
has_input=
for word; do
    shift
    position=$((position + 1))
    if [ "$position" -gt "$count" ]; then
        case $word in
        -s | -Wl,-s | -g0) continue ;;
        # A configure step may test whether some code causes a warning, so it keeps these flags.
        -Werror | -Werror=* | -Werror-* | -pedantic-errors) [ -n "$is_probe" ] || continue ;;
        # A sanitizer's runtime needs the dynamic loader, and is not linked into shared libraries.
        -static | -Wl,--no-undefined | -Wl,-z,defs) [ -z "$INQUEST_SANITIZE" ] || continue ;;
        -*) ;;
        *) has_input=yes ;;
        esac
    fi
    set -- "$@" "$word"
done
[ -n "$has_input" ] || exec "$@"
set -- "$@" -g -fno-omit-frame-pointer ${INQUEST_COMMON:+-fcommon} ${INQUEST_SANITIZE:+-fsanitize=address}
[ -z "$is_probe" ] || exec "$@"
# Newer compilers reject code that older ones only warned about.
if [ "$INQUEST_LANGUAGE" = c ]; then
    exec "$@" -Wno-implicit-function-declaration -Wno-implicit-int -Wno-int-conversion \
        -Wno-incompatible-pointer-types -Wno-return-type
fi
exec "$@" -fpermissive -Wno-narrowing
