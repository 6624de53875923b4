/* Limits read from made-up /proc and cgroup folders. */
#include "cache/system/machine.h"
#include "tests/unit/source_rig.h"

static void put(const struct rig *rig, const char *name, const char *text)
{
    write_file(rig_path(rig, name), slice_of(text));
}

static void the_tightest_cgroup_v2_above_the_process_counts(void **state)
{
    struct rig *rig = *state;
    char mounts[1024];
    assert_true(cgroup_memory(rig->data) == UINT64_MAX);
    snprintf(mounts, sizeof mounts,
             "9 1 0:2 / / rw - ext4 /dev/a rw\n"
             "30 9 0:26 / %s/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw\n",
             rig->data);
    put(rig, "mountinfo", mounts);
    put(rig, "cgroup", "0::/job/step\n");
    put(rig, "v2/job/step/memory.max", "max\n");
    put(rig, "v2/job/step/cpu.max", "max 100000\n");
    assert_true(cgroup_memory(rig->data) == UINT64_MAX && cgroup_cores(rig->data) == UINT64_MAX);
    put(rig, "v2/job/memory.max", "8589934592\n");
    put(rig, "v2/cpu.max", "250000 100000\n");
    assert_int_equal(cgroup_memory(rig->data), UINT64_C(8589934592));
    assert_int_equal(cgroup_cores(rig->data), 3);
}

static void cgroup_v1_is_found_inside_a_container(void **state)
{
    struct rig *rig = *state;
    char mounts[1024];
    snprintf(mounts, sizeof mounts,
             "31 9 0:27 /docker/abc %s/memory ro - cgroup cgroup rw,memory\n"
             "32 9 0:28 /docker/abc %s/cpu ro - cgroup cgroup rw,cpu,cpuacct\n",
             rig->data, rig->data);
    put(rig, "mountinfo", mounts);
    put(rig, "cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc/inner\n3:memory:/docker/abc\n");
    put(rig, "memory/memory.limit_in_bytes", "1073741824\n");
    put(rig, "cpu/cpu.cfs_quota_us", "-1\n");
    put(rig, "cpu/inner/cpu.cfs_quota_us", "50000\n");
    put(rig, "cpu/inner/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_memory(rig->data), 1 << 30);
    assert_int_equal(cgroup_cores(rig->data), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_tightest_cgroup_v2_above_the_process_counts),
        RIG_TEST(cgroup_v1_is_found_inside_a_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
