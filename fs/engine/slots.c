#include "fs/engine/slots.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cache/system/file.h"
#include "cache/system/huge_pages.h"
#include "cache/system/machine.h"

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10 /* Linux 5.1 */
#endif

#define MOST_SPARE 256
#define LONGEST_SPARE 4096 /* reuses of other slots, after which one is not needed or is being hoarded */
#define LONGEST_SPARE_OVER_LIMIT 64

/* A small batch in a huge page takes its reader one page fault, not a dozen. Only the few slots that go round
 * are padded to one, and only within a small part of the slots' share. */
#define LEAST_TO_PAD (256 << 10)
#define MOST_PADDED 32
#define PADDED_DIVISOR 4

static int reopen(int fd)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* An open that meets the lease signals its holder. SIGIO would end a host program; SIGURG is ignored. The
 * kernel goes back to SIGIO at each unlock. */
static void choose_lease_signal(const struct slot *slot)
{
    fcntl(slot->anchor, F_SETSIG, SIGURG);
}

static bool is_unheld(const struct slot *slot)
{
    if (fcntl(slot->anchor, F_SETLEASE, F_WRLCK) != 0)
        return false;
    fcntl(slot->anchor, F_SETLEASE, F_UNLCK);
    choose_lease_signal(slot);
    return true;
}

static void slot_free(struct slot *slot)
{
    if (slot->bytes != MAP_FAILED)
        munmap(slot->bytes, slot->capacity);
    if (slot->anchor >= 0)
        close(slot->anchor);
    free(slot);
}

/* Linux 5.1 brought the seal, but until 5.5 it could turn a reader's private mapping into a shared one. */
static bool write_seal_is_safe(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.5") >= 0;
}

/* Returns false with errno. Without the seal on writes, only the file's mode keeps a reader from opening its
 * ticket again for writing. Sandboxes that give a new version may still refuse that seal. */
static bool seal(int fd, bool against_writes)
{
    const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    if (against_writes && fcntl(fd, F_ADD_SEALS, seals | F_SEAL_FUTURE_WRITE) == 0)
        return true;
    fchmod(fd, 0444);
    return fcntl(fd, F_ADD_SEALS, seals) == 0;
}

/* Returns an errno. The first `size` bytes are faulted in at once, which is quicker than page by page. */
static int slot_make(struct slot_pool *pool, uint64_t capacity, uint64_t size, struct slot **out)
{
    struct slot *slot = malloc(sizeof *slot);
    if (!slot)
        return ENOMEM;
    *slot = (struct slot){.capacity = capacity, .bytes = MAP_FAILED, .anchor = -1};
    int fd = memfd_create("feedfs-batch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, (off_t)capacity) == 0)
        slot->bytes = huge_pages_map(capacity, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    if (slot->bytes != MAP_FAILED && seal(fd, pool->seals_writes))
        slot->anchor = reopen(fd);
    int failure = slot->anchor < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (slot->anchor < 0) {
        slot_free(slot);
        return failure ? failure : EIO;
    }
    choose_lease_signal(slot);
    madvise(slot->bytes, capacity, MADV_DONTFORK);
    madvise(slot->bytes, capacity, MADV_HUGEPAGE); /* mapping 16 MB then takes 30 page faults, not 224 */
    if (!huge_pages_populate(slot->bytes, size) && size >= HUGE_PAGE)
        pool->lacks_huge_pages = true;
    *out = slot;
    return 0;
}

/* The lease must be refused while only a mapping is left, and granted once that is gone. Before Linux 5.3
 * our own mapping is enough to have it refused. */
static bool leases_work(struct slot_pool *pool)
{
    struct slot *slot;
    if (slot_make(pool, 1, 1, &slot) != 0)
        return false;
    int ticket = reopen(slot->anchor);
    void *mapping = ticket < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ, MAP_PRIVATE, ticket, 0);
    if (ticket >= 0)
        close(ticket);
    bool works = mapping != MAP_FAILED && !is_unheld(slot);
    if (mapping != MAP_FAILED)
        munmap(mapping, 1);
    works = works && is_unheld(slot);
    slot_free(slot);
    return works;
}

void slot_pool_init(struct slot_pool *pool)
{
    *pool = (struct slot_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                               .largest = file_size_limit(),
                               .seals_writes = write_seal_is_safe()};
    pool->leases_work = leases_work(pool);
    pool->most_spare = pool->leases_work ? min_u64(MOST_SPARE, descriptor_limit() / 8) : 0;
    link_init(&pool->spare);
}

void slot_pool_allow_padding(struct slot_pool *pool, uint64_t share)
{
    bool can_pad = pool->leases_work && pool->largest >= HUGE_PAGE;
    pool->most_padded = can_pad ? min_u64(MOST_PADDED, share / PADDED_DIVISOR / HUGE_PAGE) : 0;
}

/* Needs no lock. Counts the slots that readers still hold. */
static void free_all(struct slot_pool *pool, struct link *slots)
{
    for (struct link *at = slots->next, *next; at != slots; at = next) {
        struct slot *slot = LINK_OWNER(at, struct slot, link);
        next = at->next;
        if (!pool->leases_work || !is_unheld(slot))
            pool->forgotten++;
        slot_free(slot);
    }
}

void slot_pool_close(struct slot_pool *pool)
{
    free_all(pool, &pool->spare);
}

/* Needs the lock, and lets go of it meanwhile. */
static bool probe(struct slot_pool *pool, struct slot *slot)
{
    slot->is_probed = true;
    pthread_mutex_unlock(&pool->lock);
    bool is_free = is_unheld(slot);
    pthread_mutex_lock(&pool->lock);
    slot->is_probed = false;
    return is_free;
}

/* What a spare slot must be like. */
struct slot_need {
    uint64_t size, most; /* a padded slot may be larger still */
    unsigned node;
    bool takes_any_node;
};

static bool suits(const struct slot *slot, struct slot_need need)
{
    bool is_too_large = slot->capacity > need.most && !(slot->is_padded && need.size >= LEAST_TO_PAD);
    return slot->capacity >= need.size && !is_too_large && (need.takes_any_node || slot->node == need.node);
}

/* The newest first: few slots then go round, and they are still in the CPU's caches. */
static struct slot *find_spare(struct slot_pool *pool, struct slot_need need)
{
    for (struct link *at = pool->spare.previous; pool->leases_work && at != &pool->spare; at = at->previous) {
        struct slot *slot = LINK_OWNER(at, struct slot, link);
        if (suits(slot, need) && !slot->is_probed && probe(pool, slot)) {
            link_remove(&slot->link);
            pool->spare_count--;
            pool->counts.reuses++;
            return slot;
        }
    }
    return NULL;
}

/* Moves the spare slots that must go to `dropped`, oldest first. `wanted` bytes are about to be added. */
static void drop_oldest(struct slot_pool *pool, uint64_t wanted, uint64_t limit, struct link *dropped)
{
    for (struct link *at = pool->spare.next, *next; at != &pool->spare; at = next) {
        struct slot *slot = LINK_OWNER(at, struct slot, link);
        next = at->next;
        bool crowded =
            pool->spare_count > pool->most_spare || (wanted && pool->counts.bytes + wanted > limit);
        uint64_t patience = pool->counts.bytes > limit ? LONGEST_SPARE_OVER_LIMIT : LONGEST_SPARE;
        if (!crowded && pool->counts.reuses - slot->spare_since <= patience)
            return;
        if (slot->is_probed)
            continue;
        link_remove(at);
        link_insert_before(dropped, at);
        pool->spare_count--;
        pool->padded_count -= slot->is_padded;
        pool->counts.slots--;
        pool->counts.bytes -= slot->capacity;
    }
}

/* Sizes that vary get four classes for each doubling, so that slots soon fit the batches that follow. */
static uint64_t roomy_capacity(uint64_t size)
{
    uint64_t step = UINT64_C(1) << (63 - __builtin_clzll(size | 1 << 14) - 2);
    return round_up(size, step);
}

static bool should_pad(const struct slot_pool *pool, uint64_t size, uint64_t limit)
{
    return size >= LEAST_TO_PAD && size < HUGE_PAGE && !pool->lacks_huge_pages &&
           pool->counts.bytes + HUGE_PAGE <= limit && pool->padded_count < pool->most_padded;
}

feedfs_status slot_take(struct slot_pool *pool, uint64_t size, bool exact, uint64_t limit, struct slot **out,
                        feedfs_error *err)
{
    uint64_t capacity = exact ? size : max_u64(size, min_u64(roomy_capacity(size), pool->largest)), id = 0;
    struct link dropped;
    link_init(&dropped);
    struct slot_need need = {size, exact ? size : 4 * capacity, machine_node(), false};
    pthread_mutex_lock(&pool->lock);
    /* Another node's memory is slower to write, but not as slow as fresh pages in place of those dropped. */
    need.takes_any_node = pool->counts.bytes + capacity > limit || pool->spare_count >= pool->most_spare;
    *out = find_spare(pool, need);
    bool pads = !*out && should_pad(pool, size, limit);
    capacity = pads ? HUGE_PAGE : capacity;
    drop_oldest(pool, *out ? 0 : capacity, limit, &dropped);
    if (!*out) {
        id = ++pool->counts.made;
        pool->padded_count += pads;
        pool->counts.slots++;
        pool->counts.bytes += capacity;
    }
    pthread_mutex_unlock(&pool->lock);
    free_all(pool, &dropped);

    if (*out) { /* a mapping shows the rest of the last page, so no older batch may be left there */
        uint64_t page_end = min_u64(round_up(size, sysconf(_SC_PAGESIZE)), (*out)->capacity);
        memset((*out)->bytes + size, 0, page_end - size);
        return FEEDFS_OK;
    }
    int failure = slot_make(pool, capacity, pads ? capacity : size, out);
    if (!failure) {
        (*out)->id = id;
        (*out)->node = need.node;
        (*out)->is_padded = pads;
        return FEEDFS_OK;
    }
    pthread_mutex_lock(&pool->lock);
    pool->padded_count -= pads;
    pool->counts.slots--;
    pool->counts.bytes -= capacity;
    pthread_mutex_unlock(&pool->lock);
    return error_sys(err, failure, "cannot make the memory file for a batch of %" PRIu64 " bytes", size);
}

void slot_give_back(struct slot_pool *pool, struct slot *slot)
{
    pthread_mutex_lock(&pool->lock);
    slot->spare_since = pool->counts.reuses;
    link_insert_before(&pool->spare, &slot->link);
    pool->spare_count++;
    pthread_mutex_unlock(&pool->lock);
}

feedfs_status slot_ticket(const struct slot *slot, int *fd, feedfs_error *err)
{
    *fd = reopen(slot->anchor);
    return *fd >= 0 ? FEEDFS_OK : error_sys(err, errno, "cannot open a batch for a reader");
}

struct slot_counts slot_pool_counts(struct slot_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct slot_counts counts = pool->counts;
    pthread_mutex_unlock(&pool->lock);
    counts.forgotten = pool->forgotten;
    return counts;
}
