#include "output/warnings_json.h"

json_t *warnings_json_entry(enum diagnostic code, const char *text)
{
    return json_pack("{ss? ss?}", "code", diagnostic_name(code), "text", text);
}

json_t *warnings_json_array(const struct warning_list *warnings)
{
    json_t *array = json_array();

    vec_each (warning, warnings)
        json_array_append_new(array, warnings_json_entry(warning->code, warning->text));
    return array;
}
