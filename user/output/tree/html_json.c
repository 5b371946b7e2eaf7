#include "output/tree/html_parts.h"

/* Inside a script element, "</script" and "<!--" are still markup. */
static int write_inert(const char *bytes, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<')
            fputs("\\u003c", out);
        else
            fputc(bytes[i], out);
    }
    return 0;
}

void page_write_json(const struct page *page, const char *before, json_t *value)
{
    fputs(before, page->out);
    json_dump_callback(value, write_inert, page->out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
}

json_t *page_string(char *text)
{
    json_t *string = text ? json_string(text) : json_null();

    free(text);
    return string;
}
