#include "stream/diagnostic.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdarg.h>
#include <string.h>

#define MAX_REMEMBERED 4096

static const char *const names[DIAG_COUNT] = {
#define X(identifier, name) [DIAG_##identifier] = (name),
#include "stream/diagnostic_codes.h"
#undef X
};

const char *diagnostic_name(enum diagnostic code)
{
    return code < DIAG_COUNT ? names[code] : NULL;
}

enum diagnostic diagnostic_find(const char *name)
{
    for (enum diagnostic code = DIAG_NONE + 1; code < DIAG_COUNT; code++)
        if (strcmp(names[code], name) == 0)
            return code;
    return DIAG_NONE;
}

bool diagnostic_means_missing_calls(enum diagnostic code)
{
    switch (code) {
    case DIAG_ATTACH_FAILED:
    case DIAG_CODE_DIFFERS:
    case DIAG_CODE_MOVED:
    case DIAG_DEBUGGER_ATTACHED:
    case DIAG_FILE_REWRITTEN:
    case DIAG_KERNEL_REFUSED:
    case DIAG_PICKED_UP_LATE:
    case DIAG_PROBES_DID_NOT_TAKE:
    case DIAG_REATTACHED:
    case DIAG_STRICT_SECCOMP:
        return true;
    default:
        return false;
    }
}

const char *warning_list_add(struct warning_list *list, enum diagnostic code, const char *format,
                             ...)
{
    AUTO_FREE char *raw = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&raw, format, args) < 0)
        abort();
    va_end(args);
    vec_push(list, (struct coded_warning){code, text_clean(raw)});
    return vec_last(list)->text;
}

void warning_list_free(struct warning_list *list)
{
    vec_each (warning, list)
        free(warning->text);
    vec_free(list);
}

bool diagnostic_set_add(struct diagnostic_set *set, const char *text)
{
    AUTO_FREE char *clean = text_clean(text);
    uint64_t hash = map_hash_text(clean);

    if (map_get(&set->hashes, hash, 0))
        return false;
    if (set->hashes.count == MAX_REMEMBERED)
        map_free(&set->hashes);
    map_put(&set->hashes, hash, 0, set);
    return true;
}

void diagnostic_set_free(struct diagnostic_set *set)
{
    map_free(&set->hashes);
}
