#include "base/numbers.h"
#include "base/random.h"
#include "formats/tokens.h"
#include "tests/support/scratch.h"

#include <string.h>

static sw_status try_open(sw_arena *arena, const char *path, sw_token_type type, sw_tensor *tokens) {
    sw_data_file file;
    sw_array array;
    assert_ok(sw_data_file_open(arena, path, &file));
    SW_TRY(sw_tokens_open(arena, &file, NULL, type, &array));
    *tokens = (sw_tensor){array.type, (void *)(array.file.bytes.data + array.start)};
    return SW_OK;
}

static void assert_tokens(sw_arena *arena, const char *path, sw_token_type type, const char *wanted,
                          int64_t first) {
    sw_tensor tokens = {0};
    assert_ok(try_open(arena, path, type, &tokens));
    assert_string_equal(sw_type_text(&tokens.type).chars, wanted);
    assert_int_equal(sw_tensor_integer(&tokens, 0), first);
}

static void assert_refused(sw_arena *arena, const char *path, sw_token_type type, const char *message) {
    assert_fails(try_open(arena, path, type, &(sw_tensor){0}), SW_INVALID, path, message);
}

static void llmc_headers_give_the_type_and_the_count(void **state) {
    int32_t file[256 + 3] = {20240520, 1, 6, [256] = 70000};
    save_bytes("a.bin", file, sizeof file);
    assert_tokens(*state, "a.bin", SW_TOKENS_AUTO, "u16[6]", 70000 % 65536);
    assert_refused(*state, "a.bin", SW_TOKENS_UINT32, "remove type");
    save_bytes("a.bin", file, sizeof file - 2);
    assert_refused(*state, "a.bin", SW_TOKENS_AUTO, "cut off");
    memcpy(file, (int32_t[]){20240801, 7, 3}, 12);
    save_bytes("a.bin", file, sizeof file);
    assert_tokens(*state, "a.bin", SW_TOKENS_UINT32, "u32[3]", 70000);
    file[0] = 20240522; // HellaSwag's questions
    save_bytes("a.bin", file, sizeof file);
    assert_refused(*state, "a.bin", SW_TOKENS_AUTO, "magic 20240522");
}

static void bare_tokens_of_any_vocabulary_are_uint16(void **state) {
    const uint64_t vocabularies[] = {65, 256, 4096, 50257, 65536};
    for (int i = 0; i < SW_COUNT(vocabularies); i++) {
        uint16_t tokens[500];
        for (int t = 0; t < SW_COUNT(tokens); t++)
            tokens[t] = (uint16_t)(sw_random_bits(1, (uint64_t)t) % vocabularies[i]);
        save_bytes("a.bin", tokens, sizeof tokens);
        assert_tokens(*state, "a.bin", SW_TOKENS_AUTO, "u16[500]", tokens[0]);
    }
}

static void text_is_its_bytes(void **state) {
    save_text("a.bin", "\xEF\xBB\xBFTo b\xC3\xA9,\r\n\tor not");
    assert_tokens(*state, "a.bin", SW_TOKENS_AUTO, "u8[16]", 'T');
    assert_tokens(*state, "a.bin", SW_TOKENS_BYTES, "u8[19]", 0xEF);
}

static void a_doubt_asks_for_the_type(void **state) {
    save_bytes("a.bin", (uint32_t[]){128000, 5, 17}, 12);
    assert_refused(*state, "a.bin", SW_TOKENS_AUTO, "may hold uint32; say which with {file: ..., type:");
    assert_tokens(*state, "a.bin", SW_TOKENS_UINT32, "u32[3]", 128000);
    assert_tokens(*state, "a.bin", SW_TOKENS_UINT16, "u16[6]", 128000 % 65536);
    save_bytes("a.bin", "\1\2\3", 3);
    assert_refused(*state, "a.bin", SW_TOKENS_AUTO, "an odd size");
    assert_refused(*state, "a.bin", SW_TOKENS_UINT16, "a multiple of 2");
    save_bytes("a.txt", "T\0o\0", 4);
    assert_refused(*state, "a.txt", SW_TOKENS_AUTO, "control characters");
    save_bytes("a", "\xFF\xFET\0o\0", 6);
    assert_refused(*state, "a", SW_TOKENS_AUTO, "UTF-16");
}

static void arrays_have_one_axis_of_integers(void **state) {
    const double values[] = {7, 1, 2, 3};
    save_npy("a.npy", (sw_type){SW_I64, SW_SHAPE(4)}, values);
    assert_tokens(*state, "a.npy", SW_TOKENS_AUTO, "i64[4]", 7);
    save_npy("a.npy", (sw_type){SW_I64, SW_SHAPE(2, 2)}, values);
    assert_refused(*state, "a.npy", SW_TOKENS_AUTO, "data.inputs");
    save_npy("a.npy", (sw_type){SW_F32, SW_SHAPE(4)}, values);
    assert_refused(*state, "a.npy", SW_TOKENS_AUTO, "expected integers");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(llmc_headers_give_the_type_and_the_count),
        scratch_test(bare_tokens_of_any_vocabulary_are_uint16),
        scratch_test(text_is_its_bytes),
        scratch_test(a_doubt_asks_for_the_type),
        scratch_test(arrays_have_one_axis_of_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
