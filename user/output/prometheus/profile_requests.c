#include "output/prometheus/profile_requests.h"

#include "base/clock.h"
#include "base/text.h"
#include "output/tree/pprof_stacks.h"
#include "profile/stacks/builder.h"

#include <poll.h>
#include <pthread.h>

/* A stretch is about a second long, and a request gets those that lie mostly inside its time. */
#define HALF_STRETCH_NS (NS_PER_S / 2)
#define PATIENCE_NS (5 * NS_PER_S)
#define LOOK_MS 500 /* between two looks at whether the client is still there */

struct profile_request {
    enum time_set set;
    uint64_t begin_ns, end_ns;
    FILE *out;
    struct pprof_file *file; /* from its first stretch until it is answered */
    uint64_t epoch_ns, covered_ns, lost_samples;
    bool cut, answered;
};

struct profile_requests {
    uint64_t fed_ns; /* where the last stretch ended */

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    struct profile_request *waiting[PROFILE_REQUESTS_MOST];
    bool closing;
};

struct profile_requests *profile_requests_new(void)
{
    struct profile_requests *requests = mem_alloc(1, sizeof *requests);

    pthread_mutex_init(&requests->lock, NULL);
    pthread_cond_init(&requests->changed, NULL);
    return requests;
}

void profile_requests_close(struct profile_requests *requests)
{
    pthread_mutex_lock(&requests->lock);
    requests->closing = true;
    pthread_cond_broadcast(&requests->changed);
    pthread_mutex_unlock(&requests->lock);
}

void profile_requests_free(struct profile_requests *requests)
{
    free(requests);
}

static void wait_for_answer(struct profile_requests *requests,
                            const struct profile_request *request, int fd)
{
    while (!request->answered && !requests->closing &&
           clock_now_ns() < request->end_ns + PATIENCE_NS &&
           poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) == 0) {
        uint64_t until_ns = clock_now_ns() + LOOK_MS * NS_PER_MS;
        struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};

        pthread_cond_clockwait(&requests->changed, &requests->lock, CLOCK_MONOTONIC, &until);
    }
}

enum request_outcome profile_requests_await(struct profile_requests *requests, enum time_set set,
                                            uint32_t seconds, int fd, FILE *out)
{
    uint64_t now_ns = clock_now_ns();
    struct profile_request request = {set, now_ns, now_ns + seconds * NS_PER_S, .out = out};
    size_t place = 0;

    pthread_mutex_lock(&requests->lock);
    while (place < PROFILE_REQUESTS_MOST && requests->waiting[place])
        place++;
    if (place < PROFILE_REQUESTS_MOST) {
        requests->waiting[place] = &request;
        wait_for_answer(requests, &request, fd);
        requests->waiting[place] = NULL;
    }
    pthread_mutex_unlock(&requests->lock);
    if (request.file)
        pprof_file_close(request.file, 0, 0);
    if (place == PROFILE_REQUESTS_MOST)
        return REQUEST_REFUSED;
    return request.answered ? REQUEST_ANSWERED : REQUEST_ABANDONED;
}

static void answer_request(struct profile_request *request)
{
    if (request->lost_samples) {
        AUTO_FREE char *text = mem_printf("%s stacks were lost, so times are too low",
                                          text_count(request->lost_samples).text);

        pprof_file_comment(request->file, text);
    }
    if (request->cut)
        pprof_file_comment(request->file,
                           "there were too many different stacks, so some are under " PAIR_OTHER);
    pprof_file_close(request->file, request->epoch_ns, request->covered_ns);
    request->file = NULL;
    request->answered = true;
}

static void add_stretch(struct profile_request *request, const struct profile *profile,
                        uint64_t from_ns, uint64_t to_ns)
{
    if (!request->file) {
        request->file = pprof_file_open(request->out, profile->run.target);
        request->epoch_ns = profile->run.epoch_ns + from_ns - profile->start_ns;
        pprof_stacks_begin(request->file, profile, request->set);
    }
    pprof_stacks_add(request->file, profile, request->set);
    request->covered_ns += to_ns - from_ns;
    request->lost_samples += profile->stacks->lost_samples;
    request->cut |= profile->stacks->cut;
}

/* Waits that are under way are reported with each list of threads, so a stretch ends at one. */
void profile_requests_feed(struct profile_requests *requests, struct profile *profile)
{
    uint64_t from_ns = max_u64(requests->fed_ns, profile->start_ns);
    uint64_t to_ns = profile->stacks ? profile->stacks->listed_ns : 0;

    if (to_ns <= from_ns)
        return;
    /* In a time namespace, the stream's clock is not that of the requests. */
    uint64_t now_ns = clock_now_ns(), middle_ns = now_ns - (to_ns - from_ns) / 2;
    pthread_mutex_lock(&requests->lock);
    for (size_t i = 0; i < PROFILE_REQUESTS_MOST; i++) {
        struct profile_request *request = requests->waiting[i];

        if (!request || request->answered || middle_ns < request->begin_ns)
            continue;
        add_stretch(request, profile, from_ns, to_ns);
        if (now_ns + HALF_STRETCH_NS >= request->end_ns)
            answer_request(request);
    }
    pthread_cond_broadcast(&requests->changed);
    pthread_mutex_unlock(&requests->lock);
    stack_profile_reset(profile->stacks, to_ns, UINT64_MAX);
    requests->fed_ns = to_ns;
}
