// A small search service with markers: each query fans out to a pool of threads, one task a shard.
//
//   c++ -O2 -pthread -Iusdt examples/search.cpp -o search
//   scopetop stat --tree -- ./search 500
//   scopetop stat -m 'search:scan' --by shard -- ./search 500     (which shard is slow?)
//
// Without a number of queries it runs until it is interrupted, ready for `scopetop -p`.
#include <scopetop.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

using Scores = std::vector<unsigned>;

class Pool
{
  public:
    explicit Pool(int size)
    {
        while (size--)
            threads_.emplace_back([this] { work(); });
    }

    ~Pool()
    {
        {
            std::lock_guard<std::mutex> held(lock_);
            closed_ = true;
        }
        changed_.notify_all();
        for (std::thread &thread : threads_)
            thread.join();
    }

    std::future<Scores> submit(std::function<Scores()> job)
    {
        std::lock_guard<std::mutex> held(lock_);

        // Ends on the thread that takes the task.
        SCOPETOP_ASYNC_BEGIN("pool", "queued", taken_ + tasks_.size());
        tasks_.emplace_back(std::move(job));
        SCOPETOP_VALUE("pool", "backlog", tasks_.size());
        changed_.notify_one();
        return tasks_.back().get_future();
    }

  private:
    void work()
    {
        for (;;) {
            std::unique_lock<std::mutex> held(lock_);
            changed_.wait(held, [this] { return closed_ || !tasks_.empty(); });
            if (tasks_.empty())
                return;
            std::packaged_task<Scores()> task = std::move(tasks_.front());
            tasks_.pop_front();
            SCOPETOP_ASYNC_END("pool", "queued", taken_);
            taken_++;
            held.unlock();
            task();
        }
    }

    std::mutex lock_;
    std::condition_variable changed_;
    std::deque<std::packaged_task<Scores()>> tasks_;
    std::vector<std::thread> threads_;
    std::size_t taken_ = 0;
    bool closed_ = false;
};

static void keep_best(Scores &scores)
{
    SCOPETOP_FUNCTION("search", "candidates", scores.size());

    std::sort(scores.begin(), scores.end(), std::greater<unsigned>());
    scores.resize(10);
}

static Scores scan(int shard, unsigned term)
{
    SCOPETOP_SCOPE("search", "scan", "shard", shard, "term", term);

    if (term % 8 == 0) {
        SCOPETOP_SCOPE("disk", "read postings");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    // The shards are badly balanced.
    Scores scores(shard == 2 ? 12000 : 2000);
    std::generate(scores.begin(), scores.end(), std::minstd_rand(term + shard));
    keep_best(scores);
    return scores;
}

// A scope ends however its block is left, by an exception too.
static unsigned parse(const std::string &text)
{
    SCOPETOP_FUNCTION("search");

    if (text.empty())
        throw std::invalid_argument("empty query");
    return static_cast<unsigned>(std::hash<std::string>()(text));
}

static Scores search(Pool &pool, const std::string &text)
{
    // Arguments are evaluated only while a tracer listens.
    SCOPETOP_SCOPE("search", "query", "text", text.c_str());
    unsigned term = parse(text);
    std::vector<std::future<Scores>> replies(4);
    Scores merged;

    for (int shard = 0; shard < 4; shard++)
        replies[shard] = pool.submit([=] { return scan(shard, term); });
    for (std::future<Scores> &reply : replies) {
        SCOPETOP_SCOPE("search", "wait for shard");
        Scores scores = reply.get();
        merged.insert(merged.end(), scores.begin(), scores.end());
    }
    keep_best(merged);
    return merged;
}

int main(int argc, char **argv)
{
    unsigned long count = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : -1UL;
    Pool pool(3);

    for (unsigned long i = 0; i < count; i++) {
        try {
            search(pool, i % 50 == 49 ? "" : "item " + std::to_string(i % 97));
        } catch (const std::invalid_argument &error) {
            SCOPETOP_INSTANT("search", "rejected", "why", error.what());
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}
