#include "base/text.h"
#include "profile/profile_state.h"

#include <string.h>

/* The scope of a SCOPETOP_END that closes nothing. */
#define STRAY_END "(end)"

static struct subject *find_subject(struct profile_state *state, const struct label *label)
{
    struct subject wanted = {
        .kind = label->info->kind,
        .name = rows_text(state, label->name, true),
        .category = rows_text(state, label->category, true),
        .group = rows_text(state, label->group, true),
    };
    const char *texts[] = {wanted.name, wanted.category, wanted.group};
    uint64_t hash = map_hash(MAP_HASH_START, texts, sizeof texts), slot = wanted.kind;
    struct subject *subject;

    for (; (subject = map_get(&state->subjects, hash, slot)); slot += SCOPE_KIND_COUNT)
        if (subject->name == wanted.name && subject->category == wanted.category &&
            subject->group == wanted.group)
            return subject;
    subject = mem_copy(&wanted, sizeof wanted);
    map_put(&state->subjects, hash, slot, subject);

    const struct subject *first = map_get(&state->categories, (uintptr_t)subject->name, 0);
    if (!first || first->category != subject->category)
        map_put(&state->categories, (uintptr_t)subject->name, first != NULL, subject);
    return subject;
}

char *profile_title(const struct profile *profile, const struct row *row)
{
    const struct profile_state *state = (const struct profile_state *)profile;
    bool qualify = row->category && map_get(&state->categories, (uintptr_t)row->name, 1);

    return mem_printf("%s%s%s%s%s%s", qualify ? row->category : "", qualify ? ":" : "",
                      row->name[0] ? row->name : "(empty)", row->group ? " [" : "",
                      row->group ? row->group : "", row->group ? "]" : "");
}

char *profile_owner(const struct row *row)
{
    if (!row->pid)
        return mem_strdup(row->thread_name ? row->thread_name : "");
    return mem_printf("%s (%u)", row->thread_name, row->tid ? row->tid : row->pid);
}

static struct subject *subject_of(struct profile_state *state, const struct label *label)
{
    vec_reserve(&state->by_label, (size_t)label->id + 1);
    state->by_label.count = state->by_label.capacity;
    if (!state->by_label.items[label->id]) {
        struct subject *subject = find_subject(state, label);

        state->by_label.items[label->id] = subject;
        if (subject->row)
            subject->row->row.label_id = label->id;
    }
    return state->by_label.items[label->id];
}

static struct row_state *add_row(struct profile_state *state, const struct subject *subject,
                                 const struct label *label)
{
    struct row_state *added = mem_alloc(1, sizeof *added);
    struct row *row = &added->row;

    row->label_id = label->id;
    row->kind = subject->kind;
    row->name = subject->name;
    row->category = subject->category;
    row->group = subject->group;
    row->source_file = rows_text(state, label->info->source_file, true);
    row->source_line = label->info->source_line;
    row->note = rows_text(state, label->info->note, true);
    vec_push(&state->profile.rows, row);
    return added;
}

static struct point_state *point_of(struct profile_state *state, struct subject *subject)
{
    if (subject->point)
        return subject->point;
    subject->point = mem_alloc(1, sizeof *subject->point);

    struct point_row *point = &subject->point->point;
    point->name = subject->name;
    point->category = subject->category;
    point->group = subject->group;
    if (subject->kind == SCOPE_VALUE)
        vec_push(&state->profile.values, point);
    else
        vec_push(&state->profile.instants, point);
    return subject->point;
}

struct point_state *rows_find_point(struct profile_state *state, const struct label *label)
{
    return point_of(state, subject_of(state, label));
}

void rows_announce(struct profile_state *state, const struct scope_info *info)
{
    struct label label = {UINT32_MAX, info->name, info->category, NULL, info};

    if ((info->flags & (SCOPE_HIDDEN | SCOPE_DYNAMIC)) || info->group_arg || !info->name ||
        strcmp(info->name, STRAY_END) == 0)
        return;
    struct subject *subject = find_subject(state, &label);
    if (info->kind == SCOPE_INSTANT || info->kind == SCOPE_VALUE)
        point_of(state, subject);
    else if (!subject->row)
        subject->row = add_row(state, subject, &label);
    else if (!subject->row->row.note)
        subject->row->row.note = rows_text(state, info->note, true);
}

static uint64_t owner_key(const struct profile_state *state, const struct thread_info *thread)
{
    return (uint64_t)thread->pid << 32 | (state->split == SPLIT_THREAD ? thread->tid : 0);
}

void rows_rename(struct profile_state *state, const struct thread_info *thread)
{
    struct owner *owner = map_get(&state->owners, owner_key(state, thread), 0);
    const char *name = state->split == SPLIT_THREAD ? thread->name : thread->process_name;
    char raw[sizeof owner->name / 4]; /* cleaning makes at most four bytes of one */

    if (!owner || !name)
        return;
    snprintf(raw, sizeof raw, "%s", name);
    AUTO_FREE char *clean = text_clean(raw);
    snprintf(owner->name, sizeof owner->name, "%s", clean);
}

static void claim(struct profile_state *state, struct row *row, const struct thread_info *thread)
{
    uint64_t key = owner_key(state, thread);
    struct owner *owner = map_get(&state->owners, key, 0);

    if (!owner) {
        owner = mem_alloc(1, sizeof *owner);
        map_put(&state->owners, key, 0, owner);
        rows_rename(state, thread);
    }
    row->pid = thread->pid;
    row->tid = (uint32_t)key;
    row->thread_name = owner->name;
}

static struct row_state *find_split_row(struct profile_state *state, struct subject *subject,
                                        const struct label *label, const struct thread_info *thread)
{
    uint64_t key = owner_key(state, thread);
    struct row_state *row = map_get(&state->split_rows, (uintptr_t)subject, key);

    if (!row && state->split_rows.count >= PROFILE_MAX_SPLIT_ROWS) {
        warnings_note_limit(state, PROFILE_LIMIT_ROWS);
        key = 0;
        row = map_get(&state->split_rows, (uintptr_t)subject, key);
    }
    if (row)
        return row;
    row = subject->row->claimed ? add_row(state, subject, label) : subject->row;
    row->claimed = true;
    if (key)
        claim(state, &row->row, thread);
    else
        row->row.thread_name = PAIR_OTHER;
    map_put(&state->split_rows, (uintptr_t)subject, key, row);
    return row;
}

struct row_state *rows_find(struct profile_state *state, const struct label *label,
                            const struct thread_info *thread)
{
    struct subject *subject = subject_of(state, label);

    if (!subject->row)
        subject->row = add_row(state, subject, label);
    return state->split ? find_split_row(state, subject, label, thread) : subject->row;
}

struct node *rows_find_node(struct profile_state *state, struct node *parent, struct row_state *row)
{
    const struct row *other = &state->other_row.row;

    if (parent->row == other)
        return parent;
    struct node *node = map_get(&state->nodes, (uintptr_t)parent, (uintptr_t)row);
    if (!node && (parent->depth == PROFILE_MAX_DEPTH || state->nodes.count >= PROFILE_MAX_NODES)) {
        warnings_note_limit(state, parent->depth == PROFILE_MAX_DEPTH ? PROFILE_LIMIT_DEPTH
                                                                      : PROFILE_LIMIT_NODES);
        row = &state->other_row;
        node = map_get(&state->nodes, (uintptr_t)parent, (uintptr_t)row);
    }
    if (!node) {
        node = mem_alloc(1, sizeof *node);
        node->row = &row->row;
        node->parent = parent;
        node->depth = parent->depth + 1;
        vec_push(&parent->children, node);
        map_put(&state->nodes, (uintptr_t)parent, (uintptr_t)row, node);
    }
    return node;
}
