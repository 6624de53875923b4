#include "tools/gpu/pins.h"

#include <sys/mman.h>
#include <unistd.h>

static feedfs_status check_support(const struct driver *driver, feedfs_error *err)
{
    int at_all = 0, read_only = 0;
    TRY(DRIVER_CALL(driver, err, cuDeviceGetAttribute, &at_all, CUDA_CAN_REGISTER, driver->device));
    TRY(DRIVER_CALL(driver, err, cuDeviceGetAttribute, &read_only, CUDA_CAN_REGISTER_READ_ONLY,
                    driver->device));
    if (!at_all || !read_only)
        return error_set(err, FEEDFS_ERR_DEVICE, "this GPU or its driver cannot pin read-only memory");
    return FEEDFS_OK;
}

void pins_init(struct pins *pins, const struct driver *driver, uint64_t max_bytes)
{
    *pins = (struct pins){.max_bytes = max_bytes};
    pins->refused = check_support(driver, &pins->why) != FEEDFS_OK;
}

/* Maps the anchor, which does not keep the slot from being reused. The mapping is shared: pinning a private
 * one would copy its pages, and the copy would never show a later batch. */
static feedfs_status map_and_register(uint8_t **out, const struct driver *driver, int anchor, size_t size,
                                      feedfs_error *err)
{
    void *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, anchor, 0);
    if (memory == MAP_FAILED)
        return error_sys(err, errno, "cannot map a slot");
    madvise(memory, size, MADV_DONTFORK);
    feedfs_status status = DRIVER_CALL(driver, err, cuMemHostRegister, memory, size, CUDA_REGISTER_READ_ONLY);
    if (status == FEEDFS_OK)
        *out = memory;
    else
        munmap(memory, size);
    return status;
}

static void unpin(struct pins *pins, const struct driver *driver, struct pin *pin)
{
    driver->cuMemHostUnregister(pin->memory);
    munmap(pin->memory, pin->size);
    pins->bytes -= pin->size;
    *pin = (struct pin){0};
}

/* When full, it evicts nothing: registering a slot costs more than the staging copy that it would save. */
static struct pin *add(struct pins *pins, const struct driver *driver, const struct delivery *delivery)
{
    uint64_t size = round_up(delivery->capacity, (uint64_t)sysconf(_SC_PAGESIZE));
    struct pin *pin = pins->entries;
    while (pin < pins->entries + MAX_PINS && pin->memory)
        pin++;
    if (pins->registrations_since_reuse == MAX_PINS) {
        error_format(&pins->why, FEEDFS_ERR_DEVICE, 0,
                     "slots are not being reused, so pinning them does not pay");
        return NULL;
    }
    if (pin == pins->entries + MAX_PINS || size > pins->max_bytes - pins->bytes) {
        error_format(
            &pins->why, FEEDFS_ERR_DEVICE, 0,
            "more slots are in use than may be pinned (%d, or %llu MiB); a lower --memory makes fewer",
            MAX_PINS, (unsigned long long)(pins->max_bytes >> 20));
        return NULL;
    }
    pins->refused = map_and_register(&pin->memory, driver, delivery->anchor, size, &pins->why) != FEEDFS_OK;
    if (pins->refused)
        return NULL;
    pin->slot = delivery->slot;
    pin->size = size;
    pins->bytes += size;
    pins->registrations++;
    pins->registrations_since_reuse++;
    return pin;
}

struct pin *pins_take(struct pins *pins, const struct driver *driver, const struct delivery *delivery)
{
    struct pin *found = NULL;
    pins->clock++;
    for (struct pin *pin = pins->entries; pin < pins->entries + MAX_PINS; pin++) {
        if (pin->memory && delivery->anchor >= 0 && pin->slot == delivery->slot)
            found = pin;
        else if (pin->memory && pin->copies == 0 && pins->clock - pin->last_seen > PIN_IDLE_BATCHES)
            unpin(pins, driver, pin);
    }
    if (found)
        pins->registrations_since_reuse = 0;
    else if (!pins->refused && delivery->anchor < 0)
        error_format(&pins->why, FEEDFS_ERR_DEVICE, 0, "the batches come as plain files");
    else if (!pins->refused)
        found = add(pins, driver, delivery);
    if (found) {
        found->last_seen = pins->clock;
        found->copies++;
    }
    return found;
}

void pins_free(struct pins *pins, const struct driver *driver)
{
    for (struct pin *pin = pins->entries; pin < pins->entries + MAX_PINS; pin++)
        if (pin->memory)
            unpin(pins, driver, pin);
}
