#include "base/text.h"

#include "base/mem.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

/* Written once: a target's text is UTF-8 whatever the user's locale is. */
static locale_t utf8_locale;

static void open_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static bool is_inert(wchar_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

    return !control && !reorders && c <= 0x10ffff;
}

char *text_clean(const char *raw)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t left = strlen(raw), plain = 0;

    while (raw[plain] >= ' ' && raw[plain] <= '~')
        plain++;
    if (plain == left)
        return mem_copy(raw, left + 1);

    char *clean = mem_alloc(4 * left + 1, 1), *out = clean;
    pthread_once(&once, open_utf8_locale);
    locale_t users = uselocale(utf8_locale);
    while (left) {
        wchar_t c;
        size_t size = mbrtowc(&c, raw, left, &(mbstate_t){0});

        if (size <= left && is_inert(c)) {
            out = mempcpy(out, raw, size);
        } else {
            out += snprintf(out, 5, "\\x%02x", (unsigned char)*raw);
            size = 1;
        }
        raw += size;
        left -= size;
    }
    uselocale(users);
    return mem_resize(clean, (size_t)(out - clean) + 1, 1);
}

struct short_text text_duration(double ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    struct short_text out;
    size_t unit = 0;

    for (; fabs(ns) >= 999.5 && unit + 1 < ARRAY_LEN(units); unit++)
        ns /= 1000;
    int decimals = unit == 0 || fabs(ns) >= 99.95 ? 0 : fabs(ns) >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, ns, units[unit]);
    return out;
}

struct short_text text_count(uint64_t count)
{
    struct short_text out = {{0}};
    char digits[24], *at = out.text;
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);

    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return out;
}
