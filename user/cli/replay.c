#include "cli/replay.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

int replay_open(struct replay *replay, const struct words *paths, struct error *err)
{
    struct rlimit files;

    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    vec_each (path, paths) {
        struct recording *recording = NULL;
        bool piped = !strcmp(*path, "-");
        FILE *input = piped ? fdopen(dup(STDIN_FILENO), "rb") : NULL;
        int failure = input ? recording_open_stream(input, "standard input", &recording, err)
                            : recording_open(*path, &recording, err);

        if (failure)
            return failure;
        vec_push(&replay->recordings, recording);
    }
    return 0;
}

static const struct event *start_of(const struct replay *replay, size_t index)
{
    return recording_start(replay->recordings.items[index]);
}

static const char *host_of(const struct replay *replay, size_t index)
{
    const char *host = start_of(replay, index)->run->host;

    return host ? host : "";
}

/* Returns how many places there are. */
static uint32_t choose_places(const struct replay *replay, enum replay_apart apart,
                              struct replay_place *places)
{
    const struct event *first = start_of(replay, 0);
    uint32_t count = 0;
    bool one_host = true;

    for (size_t i = 1; i < replay->recordings.count; i++) {
        one_host &= !strcmp(host_of(replay, i), host_of(replay, 0));
        if (start_of(replay, i)->run->epoch_ns < first->run->epoch_ns)
            first = start_of(replay, i);
    }
    for (size_t i = 0; apart != APART_NONE && i < replay->recordings.count; i++) {
        const struct event *start = start_of(replay, i);
        size_t same = 0;

        while (same < i &&
               (apart == APART_FILES || strcmp(host_of(replay, same), host_of(replay, i)) != 0))
            same++;
        places[i].index = same < i ? places[same].index : count++;
        places[i].host = one_host ? NULL : host_of(replay, i);
        if (apart == APART_FILES)
            places[i].shift_ns =
                first->time_ns + (start->run->epoch_ns - first->run->epoch_ns) - start->time_ns;
    }
    return count;
}

int replay_run(struct replay *replay, enum replay_apart apart, struct replay_filter *replay_filter,
               struct progress *progress, struct error *err)
{
    size_t count = replay->recordings.count;
    AUTO_FREE struct replay_place *places = mem_alloc(count, sizeof *places);

    if (choose_places(replay, apart, places) > REPLAY_MAX_PLACES)
        return error_set(
            err, -E2BIG,
            "the threads of at most %d %s can be told apart; merge fewer, or ask for a plain table",
            REPLAY_MAX_PLACES, apart == APART_FILES ? "recordings" : "hosts");
    for (size_t i = 0; i < count; i++) {
        struct recording **recording = &replay->recordings.items[i];
        struct event_sink sink = replay_filter_sink(replay_filter, places[i]);

        while (recording_step(*recording, sink) && !replay_filter_is_done(replay_filter))
            progress_show(progress, "reading",
                          ((double)i + recording_progress(*recording)) / (double)count);
        recording_close(*recording);
        *recording = NULL;
    }
    return 0;
}

void replay_free(struct replay *replay)
{
    vec_each (recording, &replay->recordings)
        recording_close(*recording);
    vec_free(&replay->recordings);
}
