#include "fs/engine/commons.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cache/system/clock.h"
#include "cache/system/file.h"

/* With the layout's version and the user. The job follows. */
#define LEDGER_START "/dev/shm/feedfs-budget-1-%u-"
#define OPEN_TRIES 8
#define LEDGER_ROWS 511
#define SWEEP_EVERY_NS NS_PER_SECOND

/* A process writes row I while it holds a lock on byte I of the file, which ends when the process does. */
struct ledger {
    _Alignas(64) _Atomic uint64_t rows_used;
    struct row {
        _Alignas(64) _Atomic uint64_t bytes;
        _Atomic uint64_t workers, engines, is_server;
    } rows[LEDGER_ROWS];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct link seats = {&seats, &seats};

static struct job {
    unsigned entries;
    struct ledger *ledger; /* NULL if there is none; the rest is then unused */
    int fd;
    char path[80];
    struct row *own;
    bool is_server;
    uint64_t sweep_due_ns;
} job;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* The child has none of the engines, and must not keep its parent's row alive. */
static void forget_all_in_child(void)
{
    link_init(&seats);
    if (job.ledger) {
        munmap(job.ledger, sizeof *job.ledger);
        close(job.fd);
    }
    job = (struct job){0};
    unlock();
}

static void install_handlers(void)
{
    pthread_atfork(lock, unlock, forget_all_in_child);
}

static void prepare_and_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    lock();
}

/* From here on, the static functions need the lock. */

static bool lock_rows(int fd, short type, size_t first, size_t count)
{
    struct flock range = {.l_type = type, .l_start = (off_t)first, .l_len = (off_t)count};
    return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

static void write_row(struct row *row, struct usage usage)
{
    atomic_store_explicit(&row->bytes, usage.bytes, memory_order_relaxed);
    atomic_store_explicit(&row->workers, usage.workers, memory_order_relaxed);
    atomic_store_explicit(&row->engines, usage.engines, memory_order_relaxed);
}

static size_t rows_used(void)
{
    return min_u64(job.ledger->rows_used, LEDGER_ROWS);
}

/* Clears the rows of processes that were killed. */
static void sweep(void)
{
    for (size_t i = 0; i < rows_used(); i++) {
        struct row *row = &job.ledger->rows[i];
        if (row != job.own && (row->bytes || row->workers) && lock_rows(job.fd, F_WRLCK, i, 1)) {
            write_row(row, (struct usage){0});
            lock_rows(job.fd, F_UNLCK, i, 1);
        }
    }
}

/* The row's number, or LEDGER_ROWS. Another process may be removing the file, and then holds all rows. */
static size_t open_and_take_row(void)
{
    struct stat about;
    size_t row = 0;
    job.fd = open(job.path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (job.fd < 0)
        return LEDGER_ROWS;
    while (row < LEDGER_ROWS && !lock_rows(job.fd, F_WRLCK, row, 1))
        row++;
    /* The space is taken now, since a full /dev/shm would otherwise show as SIGBUS. */
    if (row < LEDGER_ROWS && fstat(job.fd, &about) == 0 && about.st_nlink == 1 && about.st_uid == geteuid() &&
        !(about.st_mode & 077) && file_size_limit() >= sizeof *job.ledger &&
        fallocate(job.fd, 0, 0, sizeof *job.ledger) == 0)
        return row;
    close(job.fd);
    return LEDGER_ROWS;
}

static void open_ledger(struct digest name)
{
    snprintf(job.path, sizeof job.path, LEDGER_START "%016" PRIx64, (unsigned)geteuid(), name.low);
    size_t row = LEDGER_ROWS;
    for (unsigned i = 0; i < OPEN_TRIES && row == LEDGER_ROWS; i++)
        row = open_and_take_row();
    if (row == LEDGER_ROWS)
        return;
    struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, job.fd, 0);
    if (ledger == MAP_FAILED) {
        close(job.fd);
        return;
    }
    job.ledger = ledger;
    job.own = &ledger->rows[row];
    write_row(job.own, (struct usage){0});
    job.own->is_server = job.is_server;
    for (uint64_t used = ledger->rows_used; used <= row;)
        atomic_compare_exchange_weak(&ledger->rows_used, &used, row + 1);
}

/* Those of any job, since one that was killed as a whole has left its own. */
static void remove_unused_ledgers(void)
{
    char pattern[sizeof job.path];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, LEDGER_START "*", (unsigned)geteuid());
    size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count; i++) {
        struct stat about;
        int fd = open(found.gl_pathv[i], O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (lock_rows(fd, F_WRLCK, 0, LEDGER_ROWS) && fstat(fd, &about) == 0 && about.st_nlink == 1 &&
            about.st_uid == geteuid())
            unlink(found.gl_pathv[i]);
        close(fd);
    }
    globfree(&found);
}

static void close_ledger(void)
{
    write_row(job.own, (struct usage){0});
    lock_rows(job.fd, F_UNLCK, 0, LEDGER_ROWS);
    munmap(job.ledger, sizeof *job.ledger);
    close(job.fd);
    remove_unused_ledgers();
}

static void add_usage(struct usage *sum, struct usage more)
{
    sum->bytes += more.bytes;
    sum->workers += more.workers;
    sum->engines += more.engines;
}

/* `except` may be NULL. */
static struct usage usage_of_seats(const struct seat *except)
{
    struct usage sum = {0};
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list is a ring */
    for (struct link *at = seats.next; at != &seats; at = at->next) {
        const struct seat *seat = LINK_OWNER(at, struct seat, link);
        if (seat != except)
            add_usage(&sum, seat->usage);
    }
    return sum;
}

/* A rank leaves out the other ranks' own engines, since the default is already divided among the ranks. */
static struct usage usage_of_other_processes(uint64_t sharers)
{
    uint64_t now = clock_ns();
    if (now >= job.sweep_due_ns) {
        job.sweep_due_ns = now + SWEEP_EVERY_NS;
        sweep();
    }
    struct usage sum = {0};
    for (size_t i = 0, count = rows_used(); i < count; i++) {
        const struct row *row = &job.ledger->rows[i];
        if (row != job.own && (job.is_server || row->is_server))
            add_usage(&sum, (struct usage){row->bytes / sharers, row->workers / sharers, row->engines});
    }
    return sum;
}

static void publish(void)
{
    if (job.ledger)
        write_row(job.own, usage_of_seats(NULL));
}

void seat_take(struct seat *seat)
{
    seat->usage = (struct usage){0};
    prepare_and_lock();
    link_insert_before(&seats, &seat->link);
    job.sweep_due_ns = 0;
    unlock();
}

void seat_leave(struct seat *seat)
{
    lock();
    link_remove(&seat->link);
    publish();
    unlock();
}

struct usage seat_exchange(struct seat *seat, struct usage own, uint64_t sharers)
{
    lock();
    seat->usage = own;
    publish();
    struct usage others = usage_of_seats(seat);
    if (job.ledger)
        add_usage(&others, usage_of_other_processes(max_u64(sharers, 1)));
    unlock();
    return others;
}

void commons_enter_job(struct digest name, bool is_server)
{
    prepare_and_lock();
    if (job.entries++ == 0) {
        job.is_server = is_server;
        open_ledger(name);
        publish();
    }
    unlock();
}

void commons_leave_job(void)
{
    lock();
    if (--job.entries == 0) {
        if (job.ledger)
            close_ledger();
        job = (struct job){0};
    }
    unlock();
}
