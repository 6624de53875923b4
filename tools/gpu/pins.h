/* The slots that are mapped and registered with the driver, so that the GPU can read them where they are.
 * The engine never says that it has dropped a slot, so one that is not seen for long is let go. */
#ifndef FEEDFS_TOOLS_GPU_PINS_H
#define FEEDFS_TOOLS_GPU_PINS_H

#include "tools/client/delivery.h"
#include "tools/gpu/driver.h"

#define MAX_PINS 256
#define PIN_IDLE_BATCHES 1024

struct pin {
    uint8_t *memory; /* NULL for an unused entry */
    uint64_t slot, size;
    uint64_t last_seen; /* by `clock` in struct pins, which counts batches */
    unsigned copies;    /* copies to the GPU that may still read it; whoever took the pin counts this down */
};

struct pins {
    struct pin entries[MAX_PINS];
    uint64_t bytes, max_bytes;
    uint64_t clock, registrations, registrations_since_reuse;
    bool refused; /* no more slots will be registered, and `why` says why */
    feedfs_error why;
};

void pins_init(struct pins *pins, const struct driver *driver, uint64_t max_bytes);

/* The delivery's slot, registered if it is new. NULL if it cannot be, and `why` then gives the reason. */
struct pin *pins_take(struct pins *pins, const struct driver *driver, const struct delivery *delivery);

/* No copy may be running. */
void pins_free(struct pins *pins, const struct driver *driver);

#endif
