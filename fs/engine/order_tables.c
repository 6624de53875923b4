#include "fs/engine/order_tables.h"

void order_tables_init(struct order_tables *tables)
{
    *tables = (struct order_tables){.lock = PTHREAD_MUTEX_INITIALIZER, .built = PTHREAD_COND_INITIALIZER};
    link_init(&tables->recent);
}
