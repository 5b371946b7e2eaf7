/* Ring records in, events out. */
#include "base/vec.h"
#include "bpf/markers.h"
#include "decode/decode_state.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TID 7
#define MARKER_ID UINT64_C(0xabcdef0123450000)
#define DYNAMIC_ID UINT64_C(0xab00000000010000)

struct seen {
    struct event event;
    struct arg args[SCOPE_MAX_ARGS];
    char text[64]; /* the name, else the last string argument */
};

struct rig {
    struct decoder *decoder;
    struct decode_site *sites;
    struct tick_clock clock;
    VEC(struct seen) seen;
    VEC(uint64_t) words;
    uint32_t events;
};

static void keep(void *context, const struct event *event)
{
    struct rig *rig = context;
    struct seen seen = {.event = *event};

    for (uint32_t i = 0; event->type == EVENT_PROBE && i < event->probe.arg_count; i++) {
        seen.args[i] = event->probe.args[i];
        if (seen.args[i].type == ARG_STRING)
            snprintf(seen.text, sizeof seen.text, "%s", seen.args[i].text);
    }
    if (event->type == EVENT_PROBE && event->probe.name)
        snprintf(seen.text, sizeof seen.text, "%s", event->probe.name);
    if (event->type != EVENT_THREAD)
        vec_push(&rig->seen, seen);
}

static int open_rig(void **state)
{
    struct rig *rig = *state = mem_alloc(1, sizeof *rig);
    struct thread_record thread = {{RECORD_THREAD, 0, TID, 0}, 5, 0x900000, 0x1000, "t", "p"};

    /* Two ticks a nanosecond, from 0. */
    ticks_observe(&rig->clock, (struct tick_pair){2, 1});
    ticks_observe(&rig->clock, (struct tick_pair){2000, 1000});
    rig->sites = mem_alloc(4, sizeof *rig->sites);
    rig->decoder = decode_new(&(struct decode_options){.sites = rig->sites, .clock = &rig->clock},
                              (struct event_sink){.put = keep, .context = rig});
    decode_add_marker(rig->decoder, MARKER_ID, 2, false);
    decode_add_marker(rig->decoder, DYNAMIC_ID, 3, true);
    decode_record(rig->decoder, NULL, &thread, sizeof thread);
    return 0;
}

static int close_rig(void **state)
{
    struct rig *rig = *state;

    decode_free(rig->decoder);
    vec_free(&rig->seen);
    vec_free(&rig->words);
    free(rig->sites);
    free(rig);
    return 0;
}

static void append(struct rig *rig, uint64_t ns, uint64_t id, uint64_t op, uint64_t key,
                   const uint64_t *values, size_t count)
{
    vec_push(&rig->words, 2 * ns);
    vec_push(&rig->words, id | (SCOPETOP_HEAD_WORDS_ + count) << 4 | op);
    vec_push(&rig->words, key);
    for (size_t i = 0; i < count; i++)
        vec_push(&rig->words, values[i]);
    rig->events++;
}

static void send_with_words(struct rig *rig, const void *head, size_t head_size)
{
    size_t size = head_size + rig->words.count * sizeof(uint64_t);
    AUTO_FREE char *record = mem_alloc(1, size);

    memcpy(record, head, head_size);
    if (rig->words.count)
        memcpy(record + head_size, rig->words.items, size - head_size);
    decode_record(rig->decoder, NULL, record, size);
    rig->words.count = rig->events = 0;
}

static void send_batch(struct rig *rig, uint16_t flags)
{
    struct batch_record head = {
        {RECORD_BATCH, flags, TID, 0}, (uint32_t)rig->words.count, rig->events};

    send_with_words(rig, &head, sizeof head);
}

static void send_hit(struct rig *rig, struct hit_record hit, uint64_t ns)
{
    hit.head.tid = TID;
    hit.head.time_ns = ns;
    send_with_words(rig, &hit, sizeof hit);
}

static const struct event *event_at(const struct rig *rig, size_t index)
{
    assert_true(index < rig->seen.count);
    return &rig->seen.items[index].event;
}

static void a_block_has_a_frame_and_a_key(void **state)
{
    struct rig *rig = *state;

    append(rig, 100, MARKER_ID, SCOPETOP_OP_BLOCK_BEGIN_, 0x7000 | UINT64_C(4) << 48, NULL, 0);
    append(rig, 150, MARKER_ID, SCOPETOP_OP_BLOCK_END_, 0x7000, NULL, 0);
    append(rig, 160, MARKER_ID, SCOPETOP_OP_BLOCK_BEGIN_, 0x7000 | SCOPETOP_FAR_ << 48, NULL, 0);
    append(rig, 170, MARKER_ID, SCOPETOP_OP_BLOCK_BEGIN_, 0x900800, NULL, 0);
    send_batch(rig, 0);
    assert_int_equal(event_at(rig, 0)->role, ROLE_BLOCK_BEGIN);
    assert_int_equal(event_at(rig, 0)->time_ns, 100);
    assert_int_equal(event_at(rig, 0)->probe.frame, 0x7000 - 32);
    assert_int_equal(event_at(rig, 0)->probe.key, event_at(rig, 1)->probe.key);
    assert_int_equal(event_at(rig, 1)->scope, 2);
    assert_int_equal(event_at(rig, 2)->probe.frame, 0);
    /* On the signal stack, which lies higher, it is deeper all the same. */
    assert_in_range(event_at(rig, 3)->probe.frame, 1, 0x1000);
    assert_int_equal(decode_totals(rig->decoder).received, 4);
}

static void a_batch_goes_as_one_array_of_what_is_in_the_window(void **state)
{
    struct rig *rig = *state;

    rig->decoder->sink.takes_hits = true;
    decode_set_window(rig->decoder, 0, 235);
    for (uint64_t ns = 100; ns <= 200; ns += 100) {
        for (uint64_t at = ns; at < ns + 50; at += 10) {
            append(rig, at, MARKER_ID, SCOPETOP_OP_BLOCK_BEGIN_, 0x7000, NULL, 0);
            append(rig, at + 4, MARKER_ID, SCOPETOP_OP_BLOCK_END_, 0x7000, NULL, 0);
        }
        send_batch(rig, 0);
    }
    assert_int_equal(rig->seen.count, 2);
    assert_int_equal(event_at(rig, 0)->type, EVENT_HITS);
    assert_int_equal(event_at(rig, 0)->hits.count, 10);
    assert_int_equal(event_at(rig, 0)->time_ns, 144);
    assert_int_equal(event_at(rig, 1)->hits.count, 8);
    assert_int_equal(event_at(rig, 1)->time_ns, 234);
}

static void a_name_is_no_argument(void **state)
{
    struct rig *rig = *state;
    uint64_t values[] = {SCOPETOP_STRING_ | SCOPETOP_SIGNED_ << 4, 0, 0, (uint64_t)-5};

    memcpy(&values[1], "12345678", 8);
    append(rig, 100, DYNAMIC_ID, SCOPETOP_OP_BEGIN_, 0, values, ARRAY_LEN(values));
    append(rig, 110, 0, SCOPETOP_OP_END_, 0, NULL, 0);
    send_batch(rig, 0);
    assert_string_equal(rig->seen.items[0].text, "12345678");
    assert_int_equal(event_at(rig, 0)->probe.arg_count, 1);
    assert_int_equal(rig->seen.items[0].args[0].i, -5);
    assert_int_equal(event_at(rig, 1)->scope, DECODE_END_SCOPE);
}

static void an_unselected_begin_stays_to_take_its_end(void **state)
{
    struct rig *rig = *state;

    append(rig, 100, 0x10000, SCOPETOP_OP_BLOCK_BEGIN_, 0x7000, NULL, 0);
    append(rig, 110, 0x20000, SCOPETOP_OP_BEGIN_, 0, NULL, 0);
    send_batch(rig, 0);
    assert_int_equal(rig->seen.count, 1);
    assert_int_equal(event_at(rig, 0)->role, ROLE_BEGIN);
    assert_int_equal(event_at(rig, 0)->scope, DECODE_HIDDEN_SCOPE);
}

static void buffers_merge_by_time(void **state)
{
    struct rig *rig = *state;

    for (uint64_t part = 0; part < 3; part++) {
        for (uint64_t ns = 100 + part; ns < 130; ns += 3)
            append(rig, ns, MARKER_ID, SCOPETOP_OP_INSTANT_, 0, NULL, 0);
        send_batch(rig, RECORD_PART);
    }
    assert_int_equal(rig->seen.count, 0);
    decode_record(rig->decoder, NULL, &(struct record_head){RECORD_MERGE, 0, TID, 0},
                  sizeof(struct record_head));
    for (size_t i = 0; i < 30; i++)
        assert_int_equal(event_at(rig, i)->time_ns, 100 + i);
}

static void a_part_is_lost_with_its_sibling(void **state)
{
    struct rig *rig = *state;
    struct loss_record loss = {{RECORD_LOSS, 0, TID, 0}, 9};

    append(rig, 100, MARKER_ID, SCOPETOP_OP_INSTANT_, 0, NULL, 0);
    send_batch(rig, RECORD_PART);
    decode_record(rig->decoder, NULL, &loss, sizeof loss);
    decode_finish(rig->decoder);
    assert_int_equal(rig->seen.count, 1);
    assert_int_equal(event_at(rig, 0)->lost, 10);
}

static void time_never_goes_back_and_keeps_to_the_window(void **state)
{
    static const uint64_t times[] = {50, 120, 110, 201};
    struct rig *rig = *state;

    decode_set_window(rig->decoder, 100, 200);
    for (size_t i = 0; i < ARRAY_LEN(times); i++)
        append(rig, times[i], MARKER_ID, SCOPETOP_OP_BLOCK_END_, 0, NULL, 0);
    send_batch(rig, 0);
    assert_int_equal(rig->seen.count, 2);
    assert_int_equal(event_at(rig, 1)->time_ns, 120);
}

static void operands_are_cut_and_extended(void **state)
{
    static const struct probe_spec spec = {
        .flags = PROBE_KEYED,
        .operand_count = 6,
        .args = {{.size = 4, .format = OPERAND_UNSIGNED},
                 {.size = 1, .shift = 8, .format = OPERAND_SIGNED},
                 {.size = 8, .format = OPERAND_STRING},
                 {.size = 8, .format = OPERAND_SIZED_STRING},
                 {.size = 4},
                 {.size = 4, .format = OPERAND_FLOAT}}};
    static const uint64_t words[] = {0xffffffff00000009, 0x12fe34, 3,
                                     'o' | 'k' << 8,     2,        0x3fc00000};
    struct rig *rig = *state;

    rig->sites[1].spec = &spec;
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        vec_push(&rig->words, words[i]);
    send_hit(rig, (struct hit_record){.site = 1, .unread = 1 << 2}, 100);
    assert_int_equal(event_at(rig, 0)->probe.key, 9);
    assert_int_equal(event_at(rig, 0)->probe.arg_count, 4);
    assert_int_equal(rig->seen.items[0].args[0].i, -2);
    assert_int_equal(rig->seen.items[0].args[1].type, ARG_MISSING);
    assert_string_equal(rig->seen.items[0].text, "ok");
    assert_true(rig->seen.items[0].args[3].d == 1.5);
}

static void a_call_is_covered_once_its_caller_has_a_site(void **state)
{
    static const struct probe_spec spec = {.flags = PROBE_CALLER};
    struct seen_addresses callers = {0};
    struct hit_record hit = {.site = 1, .frame = 0x7000, .extra = 0x40};
    struct rig *rig = *state;

    rig->sites[1].spec = &spec;
    rig->sites[1].seen_addresses = &callers;
    send_hit(rig, hit, 100);
    callers.items[0].covered_ns = 150;
    callers.blind_ns = 180;
    send_hit(rig, hit, 140);
    send_hit(rig, hit, 200);
    hit.extra = 0x80;
    send_hit(rig, hit, 210);
    assert_int_equal(callers.count, 2);
    assert_int_equal(event_at(rig, 1)->flags, EVENT_UNCOVERED);
    assert_int_equal(event_at(rig, 2)->flags, 0);
    assert_int_equal(event_at(rig, 3)->flags, EVENT_UNCOVERED);
    assert_int_not_equal(event_at(rig, 3)->probe.frame, 0x7000);
    assert_int_equal(decode_totals(rig->decoder).received, 4);
}

static void a_trap_after_a_pause_is_cold(void **state)
{
    static const struct probe_spec spec = {0};
    static const uint64_t times_ns[] = {1000000, 1000100, 1100000, 9000000, 9000100};
    static const enum cost costs[] = {COST_COLD_STEPPED, COST_STEPPED, COST_STEPPED,
                                      COST_COLD_STEPPED, COST_STEPPED};
    struct rig *rig = *state;

    rig->sites[1].spec = &spec;
    rig->sites[1].cost = COST_STEPPED;
    for (size_t i = 0; i < 5; i++) {
        send_hit(rig, (struct hit_record){.site = 1}, times_ns[i]);
        assert_int_equal(event_at(rig, i)->cost, costs[i]);
    }
}

static void a_thread_that_could_not_report_is_accounted_for(void **state)
{
    struct rig *rig = *state;

    decode_gap(rig->decoder, 99, &(struct gap){.lost = 12, .pid = 5, .open = 1, .ended = 1}, 500);
    assert_int_equal(event_at(rig, 0)->type, EVENT_LOSS);
    assert_int_equal(event_at(rig, 0)->lost, 12);
    assert_int_equal(event_at(rig, 1)->type, EVENT_THREAD_END);
    assert_int_equal(event_at(rig, 1)->tid, 99);
}

/* The target can write anything into its buffer. */
static void every_record_of_a_damaged_batch_is_delivered_or_lost(void **state)
{
    struct rig *rig = *state;
    unsigned seed = 1;

    for (int round = 0; round < 3000; round++) {
        uint64_t accounted = 0, values[4];

        for (int i = 0; i < 20; i++) {
            for (size_t j = 0; j < ARRAY_LEN(values); j++)
                values[j] = rand_r(&seed) % 2 ? (uint64_t)rand_r(&seed) : UINT64_MAX / 3;
            append(rig, 100, rand_r(&seed) % 2 ? MARKER_ID : DYNAMIC_ID, 1 + rand_r(&seed) % 9, 0,
                   values, (size_t)rand_r(&seed) % 5);
        }
        rig->words.count -= (size_t)rand_r(&seed) % 30;
        rig->seen.count = 0;
        send_batch(rig, 0);
        vec_each (seen, &rig->seen)
            accounted += seen->event.type == EVENT_LOSS ? seen->event.lost : 1;
        assert_int_equal(accounted, 20);
    }
}

static void the_tick_clock_follows_ntp_but_not_a_suspend(void **state)
{
    struct tick_clock clock = {0};
    struct tick_pair now = {1000, 5000};

    (void)state;
    for (int step = 0; step < 60; step++) {
        now.ticks += 300000000;
        now.ns += step < 10 ? 100000000 : 100020000;
        ticks_observe(&clock, now);
    }
    assert_in_range(ticks_to_ns(&clock, now.ticks - 300000000), now.ns - 100020002,
                    now.ns - 100019998);
    now.ticks += UINT64_C(3000000000) * 3600;
    ticks_observe(&clock, now);
    assert_in_range(ticks_to_ns(&clock, now.ticks + 3000), now.ns + 999, now.ns + 1001);
}

static uint64_t draw(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (*seed >> 33) % bound;
}

/* Records of every kind, of which some are out of order, far apart or outside the window. */
static void play_varied(struct rig *rig, uint64_t seed, bool forgetful)
{
    static const uint64_t ids[] = {MARKER_ID, MARKER_ID, DYNAMIC_ID, UINT64_C(0x77) << 40};
    static const uint64_t places[] = {0x7000, 0x7100 | UINT64_C(4) << 48, 0x900800,
                                      0x7000 | SCOPETOP_FAR_ << 48};
    uint64_t ns = 10000;

    rig->clock.ns_per_tick += 12345678;
    decode_set_window(rig->decoder, 12000, 200000000);
    for (int i = 0; i < 3000; i++) {
        uint64_t op = draw(&seed, 4) ? 1 + draw(&seed, 2) : 1 + draw(&seed, 8);
        uint64_t values[] = {draw(&seed, 4) ? SCOPETOP_STRING_
                                            : SCOPETOP_STRING_ | SCOPETOP_SIGNED_ << 4,
                             draw(&seed, 9) ? 'a' + draw(&seed, 9) : UINT64_MAX / 3, i};
        uint64_t id = ids[draw(&seed, 4)],
                 place = op <= SCOPETOP_OP_BLOCK_END_ ? places[draw(&seed, 4)] : 0;

        ns += draw(&seed, 60) ? draw(&seed, 100) - 5 : 5000000;
        append(rig, ns, id, op, place, values,
               draw(&seed, 2) ? 0 : 2 + (values[0] != SCOPETOP_STRING_ || values[1] > 0xff));
        if (forgetful) {
            struct decode_room *room = rig->decoder->rooms;

            for (size_t at = 0; at < 1 << TAG_CACHE_BITS; at++)
                room->plain_tags[at].tag = room->named_tags[at].tag = room->valued_tags[at].tag = 0;
        }
        if (forgetful || i % 600 == 599)
            send_batch(rig, 0);
    }
}

static void a_known_tag_gives_what_a_new_one_does(void **state)
{
    struct rig *quick = *state, *slow;

    open_rig((void **)&slow);
    play_varied(quick, 1, false);
    play_varied(slow, 1, true);
    assert_int_equal(quick->seen.count, slow->seen.count);
    assert_true(slow->seen.count > 1000);
    for (size_t i = 0; i < slow->seen.count; i++) {
        const struct seen *a = &quick->seen.items[i], *b = &slow->seen.items[i];

        assert_memory_equal(&a->event, &b->event, offsetof(struct event, probe.name));
        assert_int_equal(a->event.probe.arg_count, b->event.probe.arg_count);
        assert_string_equal(a->text, b->text);
        if (a->args[0].type == ARG_SIGNED)
            assert_int_equal(a->args[0].u, b->args[0].u);
    }
    close_rig((void **)&slow);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_block_has_a_frame_and_a_key),
        RIGGED(a_batch_goes_as_one_array_of_what_is_in_the_window),
        RIGGED(a_known_tag_gives_what_a_new_one_does),
        RIGGED(a_name_is_no_argument),
        RIGGED(an_unselected_begin_stays_to_take_its_end),
        RIGGED(buffers_merge_by_time),
        RIGGED(a_part_is_lost_with_its_sibling),
        RIGGED(time_never_goes_back_and_keeps_to_the_window),
        RIGGED(operands_are_cut_and_extended),
        RIGGED(a_call_is_covered_once_its_caller_has_a_site),
        RIGGED(a_trap_after_a_pause_is_cold),
        RIGGED(a_thread_that_could_not_report_is_accounted_for),
        RIGGED(every_record_of_a_damaged_batch_is_delivered_or_lost),
        cmocka_unit_test(the_tick_clock_follows_ntp_but_not_a_suspend),
    };

    return cmocka_run_group_tests_name("decode", tests, NULL, NULL);
}
