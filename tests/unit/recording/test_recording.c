#include "base/clock.h"
#include "recording/format.h"
#include "recording/recording.h"
#include "tests/unit/recording/tape.h"

#include <errno.h>
#include <fcntl.h>

/* A chunk ends at every fourth tick. */
#define ROUNDS 20
#define CHUNKS 6
#define REQUESTS_PER_CHUNK 48
#define HITS_PER_CHUNK (4 * (12 * 10 + 6))

#define RECORDED(name) AUTO(tape_free) struct tape name = recorded()
#define PLAYED(name, bytes, size) AUTO(scene_free) struct scene name = tape_scene(bytes, size)

static struct tape recorded(void)
{
    struct tape tape = tape_new();

    traffic_play(tape.sink, 1, ROUNDS);
    tape_finish(&tape);
    return tape;
}

static size_t chunk_at(const struct tape *tape, unsigned number)
{
    size_t at = sizeof(struct recording_header);

    for (struct chunk_header header; number--; at += sizeof header + header.frame_size)
        memcpy(&header, tape->bytes + at, sizeof header);
    return at;
}

static void assert_same_stream(const struct tape *tape, struct transcript *expected)
{
    AUTO(transcript_free) struct transcript found = {0};
    struct error err;

    assert_int_equal(tape_play(tape->bytes, tape->size, transcript_start(&found), &err), 0);
    assert_true(!strcmp(transcript_text(&found), transcript_text(expected)));
}

static void gives_back_every_field(void **state)
{
    AUTO(transcript_free) struct transcript expected = {0};
    RECORDED(tape);

    (void)state;
    traffic_play(transcript_start(&expected), 1, ROUNDS);
    assert_same_stream(&tape, &expected);
    assert_int_equal(chunk_at(&tape, CHUNKS), tape.size);
}

static void play_noise(struct event_sink sink)
{
    uint64_t seed = 7;

    event_put(&sink, &(struct event){.type = EVENT_START, .run = &(struct run_info){0}});
    event_put(&sink, &(struct event){.type = EVENT_SCOPE, .info = &(struct scope_info){0}});
    for (int i = 0; i < 40000; i++) {
        struct event event = {.tid = (uint32_t)scene_random(&seed, 50),
                              .time_ns = scene_random(&seed, UINT64_MAX)};

        if (i % 100 == 0) {
            event.type = i % 200 ? EVENT_LOSS : EVENT_THREAD_END;
            event.lost = event.type == EVENT_LOSS ? seed : 0;
        } else {
            event.role = (uint8_t)scene_random(&seed, ROLE_COUNT);
            event.probe.frame = seed * 0x9e3779b97f4a7c15;
            event.probe.key = ~event.probe.frame;
        }
        event_put(&sink, &event);
    }
    event_put(&sink, &(struct event){.type = EVENT_STOP});
}

static void keeps_extreme_numbers_across_full_chunks(void **state)
{
    AUTO(transcript_free) struct transcript expected = {0};
    AUTO(tape_free) struct tape tape = tape_new();

    (void)state;
    play_noise(transcript_start(&expected));
    play_noise(tape.sink);
    tape_finish(&tape);
    assert_same_stream(&tape, &expected);
    assert_true(chunk_at(&tape, 1) < tape.size);
}

static void opens_the_sample_of_version_1(void **state)
{
    AUTO(transcript_free) struct transcript expected = {0};
    AUTO(transcript_free) struct transcript found = {0};
    struct error err;

    (void)state;
    traffic_play(transcript_start(&expected), 1, 6);
    assert_int_equal(
        recording_replay("tests/samples/version-1.scopetop", transcript_start(&found), &err), 0);
    assert_true(!strcmp(transcript_text(&found), transcript_text(&expected)));
}

static void a_cut_file_gives_its_whole_chunks(void **state)
{
    RECORDED(tape);

    (void)state;
    for (unsigned chunks = 1; chunks < CHUNKS; chunks++) {
        for (size_t extra = 0; extra < 60; extra += 13) {
            PLAYED(scene, tape.bytes, chunk_at(&tape, chunks) + extra);

            assert_counts(scene_row(&scene, "request"), chunks * REQUESTS_PER_CHUNK, 0, 0, 0, 0);
            assert_int_equal(scene.profile->duration_ns, chunks * 4 * TRAFFIC_ROUND_NS);
            assert_int_equal(scene_count_warnings(&scene, "cut short"), 1);
        }
    }
}

static void any_damaged_byte_costs_one_chunk(void **state)
{
    RECORDED(tape);

    (void)state;
    for (size_t at = chunk_at(&tape, 2), end = chunk_at(&tape, 3); at < end; at += 37) {
        tape.bytes[at] ^= 0xff;
        PLAYED(scene, tape.bytes, tape.size);
        tape.bytes[at] ^= 0xff;

        const struct row *straddle = scene_row(&scene, "straddle");
        assert_counts(scene_row(&scene, "request"), 4 * REQUESTS_PER_CHUNK, 0, 0, 0, 0);
        assert_int_equal(scene.profile->lost_events, HITS_PER_CHUNK);
        assert_int_equal(straddle->untimed, 1);
        assert_int_equal(straddle->durations.max_ns, 100);
        assert_int_equal(scene_count_warnings(&scene, "504 events in 1 chunk"), 1);
    }
}

static void needs_neither_the_header_nor_the_first_chunk(void **state)
{
    RECORDED(tape);

    (void)state;
    memset(tape.bytes, 0, 100);
    PLAYED(scene, tape.bytes, tape.size);
    assert_counts(scene_row(&scene, "request"), 4 * REQUESTS_PER_CHUNK, 0, 0, 0, 0);
    assert_times(scene_row(&scene, "step"), 8 * REQUESTS_PER_CHUNK * 500,
                 8 * REQUESTS_PER_CHUNK * 500);
    assert_string_equal(scene.profile->run.counters[0].name, "cycles");
    assert_int_equal(scene_row(&scene, "request")->slowest[0].pid, 100);
    assert_true(scene.profile->costs_known);
    assert_int_equal(scene_count_warnings(&scene, "damaged"), 1);
}

static void finds_the_next_chunk_after_missing_bytes(void **state)
{
    RECORDED(tape);
    size_t from = chunk_at(&tape, 1) + 50, to = chunk_at(&tape, 2) - 50;

    (void)state;
    memmove(tape.bytes + from, tape.bytes + to, tape.size - to);
    PLAYED(scene, tape.bytes, tape.size - (to - from));
    assert_int_equal(scene_row(&scene, "request")->calls, 4 * REQUESTS_PER_CHUNK);
}

static void refuses_what_it_cannot_read(void **state)
{
    const struct event_sink none = {0};
    struct error err;
    RECORDED(tape);

    (void)state;
    assert_int_equal(tape_play("#!/bin/sh\n", 10, none, &err), -EINVAL);
    assert_int_equal(tape_play(tape.bytes, 70, none, &err), -EBADMSG);
    tape.bytes[offsetof(struct recording_header, version)]++;
    assert_int_equal(tape_play(tape.bytes, tape.size, none, &err), -ENOTSUP);
    assert_non_null(strstr(err.text, "newer"));
    assert_int_equal(recording_replay("/dev/zero", none, &err), -EINVAL);
    assert_int_equal(recording_replay("/", none, &err), -EISDIR);
}

static void a_full_disk_is_an_error(void **state)
{
    AUTO_CLOSE int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    struct recording_writer *writer = recording_writer_new(-1, "full");
    struct error err;

    (void)state;
    traffic_play(recording_writer_sink(writer), 1, 5);
    assert_int_equal(recording_writer_check(writer, &err), 0);
    recording_writer_attach(writer, fd);
    assert_int_equal(recording_writer_check(writer, &err), -ENOSPC);
    recording_writer_free(writer);
}

static void hits_in_arrays_are_written_as_they_are_alone(void **state)
{
    AUTO(tape_free) struct tape alone = tape_new();
    AUTO(tape_free) struct tape in_arrays = tape_new();
    struct error err;
    RECORDED(tape);

    (void)state;
    alone.sink.takes_hits = false;
    assert_int_equal(tape_play(tape.bytes, tape.size, alone.sink, &err), 0);
    assert_int_equal(tape_play(tape.bytes, tape.size, in_arrays.sink, &err), 0);
    tape_finish(&alone);
    tape_finish(&in_arrays);
    assert_int_equal(in_arrays.size, alone.size);
    assert_memory_equal(in_arrays.bytes, alone.bytes, alone.size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_back_every_field),
        cmocka_unit_test(keeps_extreme_numbers_across_full_chunks),
        cmocka_unit_test(opens_the_sample_of_version_1),
        cmocka_unit_test(a_cut_file_gives_its_whole_chunks),
        cmocka_unit_test(any_damaged_byte_costs_one_chunk),
        cmocka_unit_test(needs_neither_the_header_nor_the_first_chunk),
        cmocka_unit_test(finds_the_next_chunk_after_missing_bytes),
        cmocka_unit_test(refuses_what_it_cannot_read),
        cmocka_unit_test(hits_in_arrays_are_written_as_they_are_alone),
        cmocka_unit_test(a_full_disk_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
