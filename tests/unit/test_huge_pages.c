/* Where large files are mapped: the kernel gives a mapping huge pages only if it starts on one. */
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "cache/system/huge_pages.h"
#include "codec/base/base.h"

#define FILE_BYTES (HUGE_PAGE + 12345)
#define MAPPINGS 500

struct mapper {
    pthread_t thread;
    int fd;
    uint8_t last;
    unsigned good;
};

static int file_ending_in(uint8_t last)
{
    int fd = memfd_create("test", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, &last, 1, FILE_BYTES - 1), 1);
    return fd;
}

static void *map_often(void *argument)
{
    struct mapper *mapper = argument;
    for (unsigned i = 0; i < MAPPINGS; i++) {
        uint8_t *bytes = huge_pages_map(FILE_BYTES, PROT_READ, MAP_SHARED, mapper->fd);
        if (bytes == MAP_FAILED)
            break;
        mapper->good += (uintptr_t)bytes % HUGE_PAGE == 0 && bytes[FILE_BYTES - 1] == mapper->last;
        munmap(bytes, FILE_BYTES);
    }
    return NULL;
}

static void threads_that_map_at_once_all_start_on_a_huge_page(void **state)
{
    (void)state;
    struct mapper mappers[8];
    for (size_t i = 0; i < COUNT_OF(mappers); i++)
        mappers[i] = (struct mapper){.fd = file_ending_in((uint8_t)i), .last = (uint8_t)i};
    for (size_t i = 0; i < COUNT_OF(mappers); i++)
        assert_int_equal(pthread_create(&mappers[i].thread, NULL, map_often, &mappers[i]), 0);
    unsigned good = 0;
    for (size_t i = 0; i < COUNT_OF(mappers); i++) {
        pthread_join(mappers[i].thread, NULL);
        close(mappers[i].fd);
        good += mappers[i].good;
    }
    assert_int_equal(good, COUNT_OF(mappers) * MAPPINGS);
}

static void a_failure_keeps_its_cause(void **state)
{
    (void)state;
    assert_ptr_equal(huge_pages_map(FILE_BYTES, PROT_READ, MAP_SHARED, -1), MAP_FAILED);
    assert_int_equal(errno, EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_map_at_once_all_start_on_a_huge_page),
        cmocka_unit_test(a_failure_keeps_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
