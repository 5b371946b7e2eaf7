/* Fields are only ever added. */
#include "output/list/list.h"

#include "base/text.h"
#include "output/warnings_json.h"

#include <jansson.h>

struct json_writer {
    FILE *out;
    bool any_scope;
    const struct binary *binary;
    json_t *skipped, *files;
};

static json_t *make_text(const char *raw)
{
    AUTO_FREE char *text = raw ? text_clean(raw) : NULL;

    return text ? json_string(text) : json_null();
}

static json_t *make_texts(const char *const *raw, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, make_text(raw[i]));
    return array;
}

static json_t *make_known(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : json_null();
}

static json_t *make_reason(const struct refusal *refusal)
{
    return make_text(refusal ? refusal->text : NULL);
}

static json_t *make_code(const struct refusal *refusal)
{
    return make_text(refusal ? diagnostic_name(refusal->code) : NULL);
}

static json_t *make_sites(const struct catalog_entry *entry)
{
    static const char *const roles[ROLE_COUNT] = {
        [ROLE_ENTER] = "enter",     [ROLE_LEAVE] = "leave",      [ROLE_RETURNED] = "callee_leave",
        [ROLE_REENTER] = "reenter", [ROLE_PAIR_BEGIN] = "begin", [ROLE_PAIR_END] = "end",
        [ROLE_INSTANT] = "instant"};
    json_t *array = json_array();

    for (const struct plan_site *site = entry->sites;
         site && site < entry->sites + entry->site_count; site++)
        json_array_append_new(array,
                              json_pack("{sI sI ss? sb so}", "address", (json_int_t)site->vaddr,
                                        "offset", (json_int_t)site->file_offset, "role",
                                        roles[site->role], "stepped", site->cost == COST_STEPPED,
                                        "semaphore_offset", make_known(site->semaphore_offset)));
    return array;
}

static json_t *make_parameters(const struct catalog_entry *entry)
{
    json_t *array = entry->has_signature ? json_array() : json_null();

    vec_each (parameter, &entry->parameters)
        json_array_append_new(array, json_pack("{so so}", "name", make_text(parameter->name),
                                               "type", make_text(parameter->type)));
    return array;
}

static json_t *make_entry(const struct binary *binary, const struct catalog_entry *entry)
{
    static const char *const options[] = {
        [CATALOG_MARKERS] = "-m", [CATALOG_USDT] = "-u", [CATALOG_FUNCTIONS] = "-f"};
    const struct scope_info *info = entry->info;
    const struct binary_function *function = entry->function;
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"name", make_text(info->name)},
        {"category", make_text(info->category)},
        {"kind", json_string(scope_kind_name(info->kind))},
        {"option", json_string(options[entry->part])},
        {"file", make_text(binary_path(binary))},
        {"source_file", make_text(info->source_file)},
        {"source_line", make_known(info->source_line)},
        {"reason", make_reason(entry->reason)},
        {"code", make_code(entry->reason)},
        {"note", make_text(info->note)},
        {"symbol", make_text(function ? function->symbol : NULL)},
        {"version", make_text(function ? function->version : NULL)},
        {"address", make_known(function ? function->vaddr : 0)},
        {"size", make_known(function ? function->size : 0)},
        {"aliases", make_texts(entry->aliases.items, entry->aliases.count)},
        {"parameters", make_parameters(entry)},
        {"result_type", make_text(entry->result_type)},
        {"keys", make_texts(info->arg_names, info->arg_count)},
        {"probes", make_texts(entry->probes.items, entry->probes.count)},
        {"operands", make_text(entry->operands)},
        {"patchable", entry->patch_known ? json_boolean(!entry->unpatchable) : json_null()},
        {"patch_reason", make_reason(entry->unpatchable)},
        {"patch_code", make_code(entry->unpatchable)},
        {"sites", make_sites(entry)},
    };
    json_t *object = json_object();

    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        json_object_set_new(object, fields[i].key, fields[i].value);
    return object;
}

static void *begin(FILE *out, const struct view *view)
{
    struct json_writer writer = {.out = out, .skipped = json_array(), .files = json_array()};

    (void)view;
    fputs("{\"schema\": 1,\n\"scopes\": [", out);
    return mem_copy(&writer, sizeof writer);
}

static void write_item(FILE *out, json_t *item, bool first)
{
    fputs(first ? "\n" : ",\n", out);
    json_dumpf(item, out, 0);
}

static void add_entry(void *context, const struct binary *binary, const struct catalog_entry *entry)
{
    struct json_writer *writer = context;
    json_t *object = make_entry(binary, entry);

    if (binary != writer->binary)
        json_array_append_new(writer->files,
                              json_pack("{so ss? ss}", "path", make_text(binary_path(binary)),
                                        "build_id", binary_build_id(binary), "arch",
                                        binary_arch(binary) == ARCH_X86_64 ? "x86-64" : "arm64"));
    writer->binary = binary;
    if (entry->reason) {
        json_array_append_new(writer->skipped, object);
        return;
    }
    write_item(writer->out, object, !writer->any_scope);
    writer->any_scope = true;
    json_decref(object);
}

static void write_array(FILE *out, const char *key, json_t *array)
{
    fprintf(out, "],\n\"%s\": [", key);
    for (size_t i = 0; i < json_array_size(array); i++)
        write_item(out, json_array_get(array, i), i == 0);
    json_decref(array);
}

static void end(void *context, const struct warning_list *warnings)
{
    AUTO_FREE struct json_writer *writer = context;

    write_array(writer->out, "skipped", writer->skipped);
    write_array(writer->out, "files", writer->files);
    write_array(writer->out, "diagnostics", warnings_json_array(warnings));
    fputs("]}\n", writer->out);
}

const struct list_format list_json_format = {begin, add_entry, end};
