/* Instants, values and sampled functions. */
#include "tui/model/model_parts.h"

#include "base/text.h"
#include "output/table/table_sections.h"

#include <string.h>

enum {
    KEY_POINT,
    KEY_FUNCTION,
};

void tallies_add_sample(struct model *model, const char *function)
{
    uint64_t hash = map_hash(MAP_HASH_START, function, strlen(function));
    struct tally *tally = map_get(&model->tallies, hash, KEY_FUNCTION);

    if (!tally && model->sampled.count >= MODEL_MAX_SAMPLED && strcmp(function, PAIR_OTHER) != 0) {
        tallies_add_sample(model, PAIR_OTHER);
        return;
    }
    if (!tally) {
        tally = mem_alloc(1, sizeof *tally);
        tally->name = text_clean(function);
        map_put(&model->tallies, hash, KEY_FUNCTION, tally);
        vec_push(&model->sampled, tally);
    }
    tally->pending++;
}

static void describe(char **text, struct arg value)
{
    free(*text);
    *text = sections_argument(value);
}

static void advance_point(struct model *model, const struct point_row *point, bool is_value)
{
    struct tally *tally = map_get(&model->tallies, (uintptr_t)point, KEY_POINT);

    if (!tally) {
        tally = mem_alloc(1, sizeof *tally);
        tally->name = sections_name(point->name, point->category, point->group);
        tally->is_value = is_value;
        map_put(&model->tallies, (uintptr_t)point, KEY_POINT, tally);
        vec_push(&model->points, tally);
    }
    tally->counts[WINDOW_LAST] = point->count - tally->counts[WINDOW_ALL];
    tally->counts[WINDOW_ALL] = point->count;
    if (is_value && tally->counts[WINDOW_LAST]) {
        describe(&tally->last, point->last);
        describe(&tally->min, point->min);
        describe(&tally->max, point->max);
    }
}

void tallies_advance(struct model *model)
{
    vec_each (point, &model->profile->values)
        advance_point(model, *point, true);
    vec_each (point, &model->profile->instants)
        advance_point(model, *point, false);

    model->samples[WINDOW_LAST] = 0;
    vec_each (at, &model->sampled) {
        struct tally *tally = *at;

        tally->counts[WINDOW_LAST] = tally->pending;
        tally->counts[WINDOW_ALL] += tally->pending;
        model->samples[WINDOW_LAST] += tally->pending;
        tally->pending = 0;
    }
    model->samples[WINDOW_ALL] += model->samples[WINDOW_LAST];
}

void tallies_reset(struct model *model)
{
    map_each (entry, &model->tallies) {
        struct tally *tally = entry->value;

        free(tally->last);
        free(tally->min);
        free(tally->max);
        *tally = (struct tally){.name = tally->name, .is_value = tally->is_value};
    }
}

void tallies_free(struct model *model)
{
    tallies_reset(model);
    map_each (entry, &model->tallies)
        free(((struct tally *)entry->value)->name);
    map_free_values(&model->tallies);
    vec_free(&model->points);
    vec_free(&model->sampled);
}
