/* Instants and values. */
#include "tui/model/model_state.h"

#include "output/table/table_sections.h"

static void describe(char **text, struct arg value)
{
    free(*text);
    *text = sections_argument(value);
}

static void advance_point(struct model *model, const struct point_row *point, bool is_value,
                          bool new_epoch)
{
    struct model_state *state = model_state(model);
    struct tally *tally = map_get(&state->tallies, (uintptr_t)point, 0);

    if (!tally) {
        tally = mem_alloc(1, sizeof *tally);
        tally->name = sections_name(point->name, point->category, point->group);
        tally->is_value = is_value;
        map_put(&state->tallies, (uintptr_t)point, 0, tally);
        vec_push(&model->points, tally);
    }
    count_up(tally->counts, point->count, new_epoch);
    if (is_value && tally->counts[WINDOW_LAST]) {
        describe(&tally->last, point->last);
        describe(&tally->min, point->min);
        describe(&tally->max, point->max);
    }
}

void tallies_advance(struct model *model, bool new_epoch)
{
    vec_each (point, &model->profile->values)
        advance_point(model, *point, true, new_epoch);
    vec_each (point, &model->profile->instants)
        advance_point(model, *point, false, new_epoch);
}

void tallies_reset(struct model *model)
{
    map_each (entry, &model_state(model)->tallies) {
        struct tally *tally = entry->value;

        free(tally->last);
        free(tally->min);
        free(tally->max);
        *tally = (struct tally){.name = tally->name, .is_value = tally->is_value};
    }
}

void tallies_free(struct model *model)
{
    struct model_state *state = model_state(model);

    tallies_reset(model);
    map_each (entry, &state->tallies)
        free(((struct tally *)entry->value)->name);
    map_free_values(&state->tallies);
    vec_free(&model->points);
}
