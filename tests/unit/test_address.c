/* Addresses as text. */
#include <setjmp.h>
#include <stdarg.h>

#include "codec/base/address.h"
#include "fs/source/finding/address_patterns.h"

#include <cmocka.h>

static void only_the_web_has_queries(void **state)
{
    (void)state;
    assert_int_equal(address_bare_size("https://h/a?b#c"), strlen("https://h/a"));
    assert_int_equal(address_bare_size("https://h/a#c"), strlen("https://h/a"));
    assert_int_equal(address_bare_size("s3://b/a?b"), strlen("s3://b/a?b"));
    assert_int_equal(address_bare_size("data/a?b"), strlen("data/a?b"));
    static const char *const paths[] = {"", "s3", "s3:", "s3:x", "data/s3://b", "/s3://b", "3s://b", "://"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_false(path_is_address(paths[i]));
        assert_int_equal(address_check(paths[i], NULL), FEEDFS_OK);
    }
}

static void a_relative_name_stays_in_its_bucket(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"s3://b/p/", "w.txt", "s3://b/p/w.txt"},
        {"s3://b", "./a//b c", "s3://b/a/b c"},
        {"gs://b/p/q/", "../w", "gs://b/p/w"},
        {"s3://b/p/", "../../../w", "s3://b/w"},
        {"https://h/p%20q/", "a b#1?%.txt", "https://h/p%20q/a%20b%231%3F%25.txt"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text joined = {0};
        address_join(&joined, cases[i][0], cases[i][1]);
        assert_string_equal(text_string(&joined), cases[i][2]);
        text_free(&joined);
    }
}

static void messages_lose_queries_and_passwords(void **state)
{
    (void)state;
    feedfs_error err;
    error_format(&err, FEEDFS_ERR_SPEC, 0, "http? 'https://h/a@2?x=1', HTTP://me:pw@h#y and https://h/b?z");
    address_hide_secrets(&err);
    assert_string_equal(err.message, "http? 'https://h/a@2', HTTP://h and https://h/b");
}

static feedfs_status add_line(void *lines, const char *address, feedfs_error *err)
{
    (void)err;
    text_printf(lines, "%s\n", address);
    return FEEDFS_OK;
}

static void a_pattern_spells_out_bare_addresses(void **state)
{
    (void)state;
    struct text lines = {0};
    assert_int_equal(address_pattern_expand("https://[::1]/{a@2.x,b@0}?{c,d}*", add_line, &lines, NULL),
                     FEEDFS_OK);
    assert_string_equal(text_string(&lines), "https://[::1]/a-00000-of-00002.x\n"
                                             "https://[::1]/a-00001-of-00002.x\nhttps://[::1]/b@0\n");
    text_free(&lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_web_has_queries),
        cmocka_unit_test(a_relative_name_stays_in_its_bucket),
        cmocka_unit_test(messages_lose_queries_and_passwords),
        cmocka_unit_test(a_pattern_spells_out_bare_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
