/* Base64's two dialects, and text with a byte order mark. */
#include <setjmp.h>
#include <stdarg.h>

#include "codec/base/base64.h"
#include "codec/base/text_file.h"

#include <cmocka.h>

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})

static void each_base64_dialect_takes_its_own_forms(void **state)
{
    (void)state;
    static const struct {
        const char *digits, *bytes;
        bool in_yaml, in_json;
    } cases[] = {
        {"", "", true, true},
        {"aGk=", "hi", true, true},
        {"aG\r\nk", "hi", true, true},
        {"+/8=", "\xfb\xff", true, true},
        {"-_8=", "\xfb\xff", false, true},
        {"a G\tk", "hi", true, false},
        {"aGk=a", "", false, false},
        {"aGkha", "", false, false},
        {"a*", "", false, false},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (enum base64_dialect dialect = BASE64_YAML; dialect <= BASE64_JSON; dialect++) {
            struct slice bytes;
            bool taken = dialect == BASE64_YAML ? cases[i].in_yaml : cases[i].in_json;
            assert_int_equal(base64_decode(slice_of(cases[i].digits), dialect, &bytes, &arena, NULL),
                             taken ? FEEDFS_OK : FEEDFS_ERR_DATA);
            if (taken)
                assert_true(slice_equal(bytes, slice_of(cases[i].bytes)) && bytes.data[bytes.size] == '\0');
        }
    }
    arena_free(&arena);
}

static void the_mark_picks_the_encoding(void **state)
{
    (void)state;
    const struct {
        struct slice file;
        const char *text;
        bool broken;
    } cases[] = {
        {BYTES(""), "", false},
        {BYTES("caf\xe9"), "caf\xe9", false},
        {BYTES("\xef\xbb\xbf\xef\xbb\xbfz"), "\xef\xbb\xbfz", false},
        {BYTES("\xff\xfe"), "", false},
        {BYTES("\xff\xfe\xff\xfez\0\x3d\xd8\x00\xde\xfe\xff"), "\xef\xbb\xbfz\xf0\x9f\x98\x80\xef\xbf\xbe",
         false},
        {BYTES("\xfe\xff\0z\xd8\x3d\xde\x00"), "z\xf0\x9f\x98\x80", false},
        {BYTES("\xfe\xff\0z\xde\x00\0y"), "z", true},
        {BYTES("\xfe\xff\0z\xd8\x3d\0y"), "z", true},
        {BYTES("\xfe\xff\0z\xd8\x3d"), "z", true},
        {BYTES("\xfe\xff\0z\0"), "z", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text text = {0};
        const char *fault = text_file_decode(&text, cases[i].file);
        assert_string_equal(fault ? fault : "", cases[i].broken ? "broken UTF-16" : "");
        assert_string_equal(text_string(&text), cases[i].text);
        text_free(&text);
    }
}

static void a_long_text_is_converted_whole(void **state)
{
    (void)state;
    struct text file = {0}, expected = {0}, text = {0};
    text_add(&file, "\xfe\xff");
    for (int i = 0; i < 20000; i++) {
        text_append(&file, "\x20\xac\xd8\x3d\xde\x00", 6);
        text_add(&expected, "\xe2\x82\xac\xf0\x9f\x98\x80");
    }
    assert_null(text_file_decode(&text, text_slice(&file)));
    assert_true(slice_equal(text_slice(&text), text_slice(&expected)));
    text_free(&file);
    text_free(&expected);
    text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_base64_dialect_takes_its_own_forms),
        cmocka_unit_test(the_mark_picks_the_encoding),
        cmocka_unit_test(a_long_text_is_converted_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
