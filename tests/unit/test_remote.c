/* The pure parts of fs/source/remote. Nothing here connects to anything. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fs/source/remote/retries.h"
#include "fs/source/remote/timestamp.h"

static struct address parsed(const char *text)
{
    struct address address;
    assert_int_equal(address_parse(&address, text, NULL), FEEDFS_OK);
    return address;
}

static void addresses_map_to_the_services_hosts(void **state)
{
    (void)state;
    static const struct {
        const char *address, *endpoint, *region, *url;
    } cases[] = {
        {"s3://my-data/a/b", NULL, "eu-west-3", "https://my-data.s3.eu-west-3.amazonaws.com/a/b"},
        {"s3://my.data/a", NULL, "us-east-1", "https://s3.us-east-1.amazonaws.com/my.data/a"},
        {"s3://Old_Name/a", NULL, "us-east-1", "https://s3.us-east-1.amazonaws.com/Old_Name/a"},
        {"s3://data/a", NULL, "cn-north-1", "https://data.s3.cn-north-1.amazonaws.com.cn/a"},
        {"gs://my.data/a", NULL, "auto", "https://storage.googleapis.com/my.data/a"},
        {"gs://data/a", "http://h:9000/s3", "auto", "http://h:9000/s3/data/a"},
        {"s3://data//a/../ +%?#=~\xc3\xa9", "http://h", "r", "http://h/data//a/../%20%2B%25%3F%23%3D~%C3%A9"},
        {"https://h/a b%2F?x=+&y", NULL, "r", "https://h/a%20b%2F?x=+&y"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text url = {0};
        struct address address = parsed(cases[i].address);
        url_of_object(&url, &address, cases[i].endpoint, cases[i].region);
        assert_string_equal(text_string(&url), cases[i].url);
        text_free(&url);
    }
}

static void a_listing_has_a_sorted_and_encoded_query(void **state)
{
    (void)state;
    struct text url = {0};
    struct address prefix = parsed("s3://data/a b/"), bucket = parsed("gs://data");
    url_of_listing(&url, &prefix, NULL, "us-west-2", "1+/=");
    assert_string_equal(url.data, "https://data.s3.us-west-2.amazonaws.com/?continuation-token=1%2B%2F%3D"
                                  "&encoding-type=url&list-type=2&prefix=a%20b%2F");
    text_clear(&url);
    url_of_listing(&url, &bucket, NULL, "auto", NULL);
    assert_string_equal(url.data, "https://storage.googleapis.com/data?encoding-type=url&list-type=2");
    text_free(&url);
}

static void no_name_can_change_the_host(void **state)
{
    (void)state;
    static const char *const addresses[] = {"s3://",          "s3:///a",    "s3://a#/b",  "s3://a?/b",
                                            "s3://../a",      "gs://a@b/c", "https:///a", "https://u:p@h/a",
                                            "https://h\\a/b", "a/b"};
    struct address address;
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        assert_int_equal(address_parse(&address, addresses[i], NULL), FEEDFS_ERR_USAGE);
    static const char *const endpoints[] = {"h:9000", "ftp://h", "http://", "http://u@h", "http://h/?a"};
    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        assert_non_null(endpoint_problem(endpoints[i]));
    assert_null(endpoint_problem("http://[::1]:9000/s3/"));
    assert_false(region_is_valid("a.example/") || region_is_valid("a:b") || region_is_valid(""));
}

static bool may_send(struct keys keys, const char *text, const char *endpoint)
{
    struct address address = parsed(text);
    keys.origin = "here";
    return keys_check_vendor(&keys, &address, endpoint, NULL) == FEEDFS_OK;
}

static void keys_stay_with_their_vendor(void **state)
{
    (void)state;
    struct keys amazons = {.id = "AKIA1", .secret = "s"},
                session = {.id = "ASIA1", .secret = "s", .token = "t"};
    struct keys googles = {.id = "GOOG1", .secret = "s"}, bearer = {.token = "t"};
    assert_true(may_send(amazons, "s3://b", NULL) && may_send(session, "s3://b", NULL));
    assert_true(may_send(googles, "gs://b", NULL) && may_send(bearer, "gs://b", NULL));
    assert_false(may_send(amazons, "gs://b", NULL) || may_send(session, "gs://b", NULL));
    assert_false(may_send(googles, "s3://b", NULL) || may_send(bearer, "s3://b", NULL));
    assert_false(may_send(session, "s3://b", "https://storage.googleapis.com"));
    assert_true(may_send(googles, "s3://b", "https://storage.googleapis.com"));
    assert_true(may_send(session, "gs://b", "https://h") && may_send(bearer, "s3://b", "https://h"));
}

static bool is_same_object(const char *a, const char *b)
{
    struct digest first = {0}, second = {0};
    address_digest(&first, a);
    address_digest(&second, b);
    return digest_equal(first, second);
}

static void signing_an_address_anew_keeps_its_identity(void **state)
{
    (void)state;
    assert_true(
        is_same_object("https://h/a?X-Amz-Date=1&id=1&X-Amz-Signature=2", "https://h/a?id=1&Expires=3"));
    assert_false(is_same_object("https://h/a?id=1", "https://h/a?id=2"));
    assert_false(is_same_object("s3://b/a?Expires=1", "s3://b/a?Expires=2"));
}

/* The seconds until a call gives up, if every try fails at once or stalls. */
static double endurance(enum remedy remedy, bool has_worked, bool stalls, uint64_t seed, unsigned *tries)
{
    struct retries retries = {0};
    for (uint64_t total = 0, pause;; total += pause) {
        struct setback setback = {remedy, has_worked, stalls ? retries_patience_ns(&retries, 0) : 0, 0};
        retries.stalls += stalls;
        total += setback.took_ns;
        if (!retries_go_on(&retries, setback, seed + total, &pause)) {
            *tries = retries.failures;
            return (double)total / NS_PER_SECOND;
        }
    }
}

static void a_store_that_worked_is_outwaited_and_a_strange_one_is_not(void **state)
{
    (void)state;
    unsigned tries;
    for (uint64_t seed = 0; seed < 100; seed++) {
        assert_true(endurance(REMEDY_RECONNECT, false, false, seed, &tries) < 1.5);
        assert_true(endurance(REMEDY_RETRY, false, false, seed, &tries) < 13 && tries >= 9);
        assert_true(endurance(REMEDY_RETRY, false, true, seed, &tries) < 13 && tries >= 4);
        assert_in_range(endurance(REMEDY_RECONNECT, true, false, seed, &tries), 90, 95);
        assert_in_range(tries, 20, 60);
        assert_in_range(endurance(REMEDY_RETRY, true, true, seed, &tries), 90, 125);
        assert_in_range(endurance(REMEDY_SLOW_DOWN, false, false, seed, &tries), 90, 95);
    }
}

static void pauses_are_spread_and_patience_grows(void **state)
{
    (void)state;
    uint64_t first, second, asked;
    retries_go_on(&(struct retries){0}, (struct setback){.remedy = REMEDY_RETRY}, 1, &first);
    retries_go_on(&(struct retries){0}, (struct setback){.remedy = REMEDY_RETRY}, 2, &second);
    retries_go_on(&(struct retries){0}, (struct setback){.remedy = REMEDY_RETRY, .retry_after = 2}, 1,
                  &asked);
    assert_int_not_equal(first, second);
    assert_int_equal(asked, first + 2 * NS_PER_SECOND);
    uint64_t usual = retries_patience_ns(&(struct retries){0}, 0);
    assert_true(retries_patience_ns(&(struct retries){.stalls = 1}, 0) > usual);
    assert_true(retries_patience_ns(&(struct retries){0}, usual) > usual);
}

static void times_are_read_with_their_zones(void **state)
{
    (void)state;
    static const char *const same[] = {"2030-01-01T00:00:00Z", "2030-01-01T00:00:00.123456+00:00",
                                       "2029-12-31T18:30:00-05:30", "2030-01-01T00:00:00"};
    time_t time = 0;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(timestamp_parse(same[i], &time));
        assert_int_equal(time, 1893456000);
    }
    assert_false(timestamp_parse("2030-01-01", &time) || timestamp_parse("2030-01-01T00:00:00x", &time));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_map_to_the_services_hosts),
        cmocka_unit_test(a_listing_has_a_sorted_and_encoded_query),
        cmocka_unit_test(no_name_can_change_the_host),
        cmocka_unit_test(keys_stay_with_their_vendor),
        cmocka_unit_test(signing_an_address_anew_keeps_its_identity),
        cmocka_unit_test(a_store_that_worked_is_outwaited_and_a_strange_one_is_not),
        cmocka_unit_test(pauses_are_spread_and_patience_grows),
        cmocka_unit_test(times_are_read_with_their_zones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
