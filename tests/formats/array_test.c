#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/array.h"
#include "formats/safetensors.h"
#include "tests/support/scratch.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

static const double counting[] = {0, 1, 2, 3, 4, 5};
static const unsigned char idx[] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 0, 1, 2, 3, 4, 5};

static void assert_counts(sw_arena *arena, const char *path, const char *type) {
    sw_tensor array;
    assert_ok(sw_array_read(arena, path, NULL, &array));
    assert_string_equal(sw_type_text(&array.type).chars, type);
    for (int64_t i = 0; i < sw_shape_size(&array.type.shape); i++)
        assert_true(sw_tensor_real(&array, i) == (double)i);
}

static sw_status try_read(sw_arena *arena, const char *path) {
    return sw_array_read(arena, path, NULL, &(sw_tensor){0});
}

// The mode "ab" adds a member.
static void save_gzip(const char *path, const char *mode, const void *data, size_t size) {
    gzFile file = gzopen(path, mode);
    assert_int_equal(gzwrite(file, data, (unsigned)size), size);
    assert_int_equal(gzclose(file), Z_OK);
}

static void npy_in_every_type_and_byte_order(void **state) {
    for (sw_dtype dtype = 0; dtype < SW_BOOL; dtype++) {
        if (dtype == SW_BF16)
            continue;
        sw_type type = {dtype, SW_SHAPE(2, 3)};
        save_npy("a.npy", type, counting);
        assert_counts(*state, "a.npy", sw_type_text(&type).chars);
        size_t size = sw_dtype_size(dtype);
        unsigned char little[48], big[48];
        sw_convert(little, dtype, counting, SW_F64, 6);
        for (size_t i = 0; i < 6 * size; i++)
            big[i] = little[i ^ (size - 1)];
        const char *header =
            sw_arena_format(*state, "{'descr': '>%c%zu', 'fortran_order': False, 'shape': (2, 3)}",
                            sw_dtype_name(dtype)[0], size);
        save_raw_npy("a.npy", 1, header, big, 6 * size);
        assert_counts(*state, "a.npy", sw_type_text(&type).chars);
    }
}

static void npy_headers_as_writers_vary_them(void **state) {
    const char *const cases[][2] = {
        {"{'shape': (2,), 'fortran_order': False, 'descr': '|b1'}", "bool[2]"},
        {"{\"descr\":\"u1\",\"fortran_order\":True,\"shape\":(2L,1L)}   ", "u8[2,1]"},
    };
    for (int version = 1; version <= 3; version++)
        for (int i = 0; i < SW_COUNT(cases); i++) {
            save_raw_npy("a.npy", version, cases[i][0], "\0\1", 2);
            assert_counts(*state, "a.npy", cases[i][1]);
        }
    save_npy("a.npy", (sw_type){SW_F32, {0}}, counting);
    assert_counts(*state, "a.npy", "f32[]");
    save_npy("a.npy", (sw_type){SW_F32, SW_SHAPE(0, 4)}, counting);
    assert_counts(*state, "a.npy", "f32[0,4]");
}

static void npy_in_fortran_order(void **state) {
    int16_t columns[4][3][2];
    for (int i = 0; i < 24; i++)
        columns[i % 4][i / 4 % 3][i / 12] = (int16_t)i;
    save_raw_npy("a.npy", 1, "{'descr': '<i2', 'fortran_order': True, 'shape': (2, 3, 4), }", columns,
                 sizeof columns);
    assert_counts(*state, "a.npy", "i16[2,3,4]");
}

static void npy_of_long_doubles(void **state) {
    save_raw_npy("a.npy", 1, "{'descr': '<f16', 'fortran_order': True, 'shape': (2, 2), }",
                 (long double[]){0, 2, 1, 3}, 4 * sizeof(long double));
    assert_counts(*state, "a.npy", "f64[2,2]");
}

static void bad_npy_is_refused(void **state) {
    const char *const cases[][3] = {
        {"'|O'", "(1,)", "dtype is '|O'"},
        {"'<c8'", "(1,)", "dtype is '<c8'"},
        {"'<U1'", "(1,)", "text labels go in a CSV"},
        {"[('shape', '<f4')]", "(1,)", "named fields"},
        {"'<f4'", "(-1,)", "shape"},
        {"'<f4'", "(1,1,1,1,1,1,1,1,1)", "at most 8 axes"},
        {"'<f4'", "(99999999999999999999999, 7)", "2^48"},
        {"'|u1'", "(3,)", "something follows"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++) {
        const char *header = sw_arena_format(*state, "{'descr': %s, 'fortran_order': False, 'shape': %s}",
                                             cases[i][0], cases[i][1]);
        save_raw_npy("a.npy", 1, header, "1234", 4);
        assert_fails(try_read(*state, "a.npy"), SW_INVALID, "a.npy: ", cases[i][2]);
    }
    save_raw_npy("a.npy", 4, "{}", "", 0);
    assert_fails(try_read(*state, "a.npy"), SW_INVALID, "version is 4");
}

static void other_formats_are_named(void **state) {
    save_text("a", "PK\3\4 and the rest of an archive");
    assert_fails(try_read(*state, "a"), SW_INVALID, "zip archive", "numpy.save");
    save_text("a", "version https://git-lfs.github.com/spec/v1\n");
    assert_fails(try_read(*state, "a"), SW_INVALID, "git lfs pull");
    save_text("a", "a,b\n1,2\n3,4\n");
    assert_fails(try_read(*state, "a"), SW_INVALID, "expected npy, safetensors or IDX");
}

static void idx_is_big_endian(void **state) {
    save_bytes("a", idx, sizeof idx);
    assert_counts(*state, "a", "u8[2,3]");
    save_bytes("a", (unsigned char[]){0, 0, 0x0D, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0x3F, 0x80, 0, 0}, 16);
    assert_counts(*state, "a", "f32[2]");
    assert_fails(sw_array_read(*state, "a", "x", &(sw_tensor){0}), SW_INVALID, "'x'", "unnamed");
}

static const char *only_cache_entry(sw_arena *arena) {
    glob_t found;
    assert_int_equal(glob("cache/swingle/data/{,.}[a-z0-9]*", GLOB_BRACE, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    const char *path = sw_arena_string(arena, found.gl_pathv[0]);
    globfree(&found);
    return path;
}

// A gzipped npy file of that many counting numbers, in two members. It is stored, so it is large.
static void save_large_gzip(sw_arena *arena, sw_dtype dtype, int count) {
    double *values = SW_NEW(arena, double, count);
    sw_bytes plain;
    for (int i = 0; i < count; i++)
        values[i] = i;
    const char *path = sw_arena_format(arena, "%s.npy", sw_dtype_name(dtype));
    save_npy(path, (sw_type){dtype, SW_SHAPE(count)}, values);
    assert_ok(sw_map_file(arena, path, &plain));
    save_gzip("a.gz", "wb0", plain.data, 7);
    save_gzip("a.gz", "ab0", plain.data + 7, plain.size - 7);
}

static void gzip_inflates_once(void **state) {
    struct stat first, second;
    save_large_gzip(*state, SW_I32, 100000);
    assert_counts(*state, "a.gz", "i32[100000]");
    assert_false(stat(only_cache_entry(*state), &first));
    assert_counts(*state, "a.gz", "i32[100000]");
    assert_false(stat(only_cache_entry(*state), &second));
    assert_int_equal(first.st_ino, second.st_ino);

    assert_false(truncate(only_cache_entry(*state), 5000)); // a damaged entry is replaced
    assert_counts(*state, "a.gz", "i32[100000]");
    assert_false(utimes(only_cache_entry(*state), (struct timeval[2]){0}));
    save_large_gzip(*state, SW_F32, 100000);
    assert_counts(*state, "a.gz", "f32[100000]"); // the same name and size, another content
    only_cache_entry(*state);                     // the long unused one is gone
}

static void gzip_needs_no_cache(void **state) {
    save_text("cache", "a file in the way");
    save_large_gzip(*state, SW_I32, 100000);
    assert_counts(*state, "a.gz", "i32[100000]");
}

static void processes_inflate_at_once(void **state) {
    enum { PROCESSES = 6, VALUES = 100000 };
    save_large_gzip(*state, SW_I32, VALUES);
    for (int i = 0; i < PROCESSES; i++)
        if (!fork()) {
            sw_tensor array;
            _exit(sw_array_read(*state, "a.gz", NULL, &array) ||
                  sw_tensor_real(&array, VALUES - 1) != VALUES - 1);
        }
    for (int i = 0, status = 0; i < PROCESSES; i++)
        assert_true(wait(&status) > 0 && status == 0);
    only_cache_entry(*state);
    assert_counts(*state, "a.gz", "i32[100000]");
}

// It takes two blocks.
static void a_large_fortran_array_is_rearranged_into_the_cache(void **state) {
    enum { ROWS = 750000, COLUMNS = 3 };
    uint64_t *columns = SW_NEW(*state, uint64_t, ROWS * COLUMNS);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        columns[i % COLUMNS * ROWS + i / COLUMNS] = __builtin_bswap64((uint64_t)i);
    save_raw_npy("a.npy", 1, "{'descr': '>i8', 'fortran_order': True, 'shape': (750000, 3), }", columns,
                 sizeof *columns * ROWS * COLUMNS);
    assert_counts(*state, "a.npy", "i64[750000,3]");
    only_cache_entry(*state);
}

static void safetensors_round_trip(void **state) {
    sw_named_tensor tensors[SW_DTYPE_COUNT + 2] = {
        {"scalar \"é\"\n\\", {{SW_F64, {0}}, (void *)&counting[5]}},
        {"empty", {{SW_F32, SW_SHAPE(0, 3)}, NULL}}};
    for (sw_dtype dtype = 0; dtype < SW_DTYPE_COUNT; dtype++) {
        tensors[dtype + 2].name = sw_dtype_name(dtype);
        assert_ok(sw_tensor_create(*state, (sw_type){dtype, SW_SHAPE(1, 5)}, &tensors[dtype + 2].tensor));
        sw_convert(tensors[dtype + 2].tensor.data, dtype, counting, SW_F64, 5);
    }
    sw_named_tensors read;
    assert_ok(sw_safetensors_write("a", tensors, SW_COUNT(tensors)));
    assert_ok(sw_safetensors_read(*state, "a", &read));
    assert_int_equal(read.count, SW_COUNT(tensors));
    assert_int_equal((uintptr_t)read.items[0].tensor.data % 8, 0);
    for (int i = 0; i < read.count; i++) {
        assert_string_equal(read.items[i].name, tensors[i].name);
        assert_true(sw_type_equal(&read.items[i].tensor.type, &tensors[i].tensor.type));
        assert_memory_equal(read.items[i].tensor.data, tensors[i].tensor.data,
                            sw_type_bytes(&tensors[i].tensor.type));
    }
    sw_tensor one;
    assert_ok(sw_array_read(*state, "a", "bf16", &one));
    assert_int_equal(one.type.dtype, SW_BF16);
    assert_fails(sw_array_read(*state, "a", "x", &one), SW_INVALID, "no tensor 'x'", "empty, f32", "7 more");
    assert_fails(try_read(*state, "a"), SW_INVALID, "15 tensors", "tensor: NAME");
    tensors[1].name = "f32";
    assert_fails(sw_safetensors_write("a", tensors, 3), SW_INVALID, "'f32' is taken");
}

// The header is written with ' for ".
static void save_safetensors(sw_arena *arena, const char *header) {
    sw_text file = sw_text_in(arena);
    sw_text_add_bytes(&file, &(uint64_t){strlen(header)}, 8);
    for (const char *c = header; *c; c++)
        sw_text_add(&file, "%c", *c == '\'' ? '"' : *c);
    sw_text_add_bytes(&file, "\0\1\2\3", 4);
    save_bytes("a", file.chars, file.length);
}

#define U8_TENSOR(name, shape, offsets)                                                                      \
    "'" name "':{'dtype':'U8','shape':" shape ",'data_offsets':" offsets "}"

static void bad_safetensors_are_refused(void **state) {
    const char *const cases[][2] = {
        {"{" U8_TENSOR("x", "[4]", "[0,3]") "}", "a span of 4 bytes"},
        {"{" U8_TENSOR("x", "[4]", "[0,4,4]") "}", "a span of 4 bytes"},
        {"{" U8_TENSOR("x", "[3]", "[1,4]") "}", "offset 1, expected 0"},
        {"{" U8_TENSOR("x", "[3]", "[0,3]") "}", "damaged"},
        {"{" U8_TENSOR("x", "[-4]", "[0,4]") "}", "'shape'"},
        {"{" U8_TENSOR("x", "[4.5]", "[0,4]") "}", "'shape'"},
        {"{" U8_TENSOR("x", "[4294967296,4294967296]", "[0,0]") "}", "2^48"},
        {"{" U8_TENSOR("x", "[3]", "[0,3]") "," U8_TENSOR("y", "[2]", "[2,4]") "}", "overlaps"},
        {"{" U8_TENSOR("x", "[2]", "[0,2]") "," U8_TENSOR("x", "[2]", "[2,4]") "}", "'x' appears twice"},
        {"{'__metadata__':{'a':1}," U8_TENSOR("x", "[4]", "[0,4]") "}", "map of strings"},
        {"{'x':{'dtype':'F8_E4M3'}}", "F8_E4M3"},
        {"{'x':7}", "dtype is missing"},
        {"{'x':}", "bad JSON"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++) {
        save_safetensors(*state, cases[i][0]);
        assert_fails(try_read(*state, "a"), SW_INVALID, "a: ", cases[i][1]);
    }
    save_safetensors(*state, "{'__metadata__':{'format':'pt'}," U8_TENSOR("x", "[4]", "[0,4]") "}   ");
    assert_counts(*state, "a", "u8[4]");
    save_bytes("a", idx, sizeof idx);
    assert_fails(sw_safetensors_read(*state, "a", &(sw_named_tensors){0}), SW_INVALID,
                 "not a safetensors file");
}

static const char *const samples[] = {"npy", "idx", "gzip", "safetensors"};

static void save_samples(void) {
    save_npy("npy", (sw_type){SW_F32, SW_SHAPE(2, 3)}, counting);
    save_bytes("idx", idx, sizeof idx);
    save_gzip("gzip", "wb", idx, sizeof idx);
    assert_ok(sw_safetensors_write("safetensors",
                                   &(sw_named_tensor){"x", {{SW_F64, SW_SHAPE(6)}, (void *)counting}}, 1));
}

static void every_cut_is_noticed(void **state) {
    save_samples();
    for (int i = 0; i < SW_COUNT(samples); i++) {
        sw_bytes whole;
        assert_ok(try_read(*state, samples[i]));
        assert_ok(sw_map_file(*state, samples[i], &whole));
        for (size_t size = 0; size < whole.size; size++) {
            save_bytes("cut", whole.data, size);
            assert_fails(try_read(*state, "cut"), SW_INVALID, "cut: ", "cut off", "expected",
                         sw_arena_format(*state, "has %zu bytes", size));
        }
    }
}

static void damage_is_refused_or_stays_inside_the_file(void **state) {
    save_samples();
    for (uint64_t trial = 0; trial < 2000; trial++) {
        sw_arena *arena = sw_arena_create();
        sw_bytes whole;
        sw_tensor array;
        assert_ok(sw_map_file(arena, samples[trial % 4], &whole));
        unsigned char *damaged = sw_arena_copy(arena, whole.data, whole.size);
        damaged[sw_random_bits(1, trial) % whole.size] = (unsigned char)sw_random_bits(2, trial);
        save_bytes("damaged", damaged, whole.size);
        sw_status status = sw_array_read(arena, "damaged", NULL, &array);
        if (status)
            assert_fails(status, SW_INVALID, "damaged: ");
        else
            assert_in_range(sw_type_bytes(&array.type), 6, whole.size);
        sw_arena_destroy(arena);
    }
    assert_counts(*state, "gzip", "u8[2,3]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(npy_in_every_type_and_byte_order),
        scratch_test(npy_headers_as_writers_vary_them),
        scratch_test(npy_in_fortran_order),
        scratch_test(npy_of_long_doubles),
        scratch_test(a_large_fortran_array_is_rearranged_into_the_cache),
        scratch_test(bad_npy_is_refused),
        scratch_test(other_formats_are_named),
        scratch_test(idx_is_big_endian),
        scratch_test(gzip_inflates_once),
        scratch_test(gzip_needs_no_cache),
        scratch_test(processes_inflate_at_once),
        scratch_test(safetensors_round_trip),
        scratch_test(bad_safetensors_are_refused),
        scratch_test(every_cut_is_noticed),
        scratch_test(damage_is_refused_or_stays_inside_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
