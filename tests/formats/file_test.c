#include "formats/file.h"
#include "tests/support/scratch.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_holds(sw_arena *arena, const char *path, const char *text) {
    sw_bytes bytes;
    assert_ok(sw_map_file(arena, path, &bytes));
    assert_int_equal(bytes.size, strlen(text));
    assert_memory_equal(bytes.data, text, bytes.size);
}

static void a_reader_keeps_the_old_content(void **state) {
    sw_bytes old, parts[] = {{(const unsigned char *)"ab", 2}, {NULL, 0}, {(const unsigned char *)"c", 1}};
    assert_ok(sw_write_text("f", "first"));
    assert_ok(sw_map_file(*state, "f", &old));
    assert_ok(sw_write_file("f", parts, 3));
    assert_memory_equal(old.data, "first", 5);
    assert_holds(*state, "f", "abc");
    assert_ok(sw_write_text("f", ""));
    assert_holds(*state, "f", "");
}

static void a_failed_write_loses_nothing(void **state) {
    struct rlimit old;
    glob_t found;
    assert_ok(sw_write_text("f", "kept"));
    assert_false(getrlimit(RLIMIT_FSIZE, &old) || signal(SIGXFSZ, SIG_IGN) == SIG_ERR);
    assert_false(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, old.rlim_max}));
    sw_status status = sw_write_text("f", "more than fits");
    assert_false(setrlimit(RLIMIT_FSIZE, &old));
    assert_fails(status, SW_FAILED, "f: cannot write");
    assert_holds(*state, "f", "kept");
    assert_int_equal(glob(".*.part", 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
    assert_fails(sw_write_text("absent/f", "text"), SW_FAILED, "absent/f", "No such file");
}

static void pages_of_any_length_and_address_are_written(void **state) {
    enum { MOST = 200 << 10, BYTES = 256 << 10 };
    unsigned char *memory = aligned_alloc((size_t)sysconf(_SC_PAGESIZE), BYTES);
    for (size_t i = 0; i <= MOST; i++)
        memory[i] = (unsigned char)(i % 251);
    const size_t sizes[] = {0, 1, 512, 4096, 65536, 65537, MOST};
    for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        sw_bytes found, pages = {memory + i % 2, sizes[i / 2]};
        assert_ok(sw_write_pages("f", pages));
        assert_ok(sw_map_file(*state, "f", &found));
        assert_int_equal(found.size, pages.size);
        assert_memory_equal(found.data, pages.data, pages.size);
    }
    free(memory);
}

static void a_link_stays_a_link(void **state) {
    save_text("real", "old");
    assert_false(symlink("real", "link"));
    assert_ok(sw_write_text("link", "new"));
    assert_holds(*state, "real", "new");
}

static void only_regular_files_map(void **state) {
    sw_bytes bytes;
    assert_false(mkfifo("pipe", 0600));
    assert_fails(sw_map_file(*state, "absent", &bytes), SW_INVALID, "absent: ", "No such file");
    assert_fails(sw_map_file(*state, ".", &bytes), SW_INVALID, "a directory");
    assert_fails(sw_map_file(*state, "pipe", &bytes), SW_INVALID, "a pipe");
}

static void directories_are_made(void **state) {
    assert_ok(sw_make_directories("a/b//c/"));
    assert_ok(sw_make_directories("a/b"));
    assert_ok(sw_write_text("a/b/c/f", "text"));
    assert_holds(*state, "a/b/c/f", "text");
    assert_fails(sw_make_directories("a/b/c/f/d"), SW_INVALID, "a/b/c/f: ", "a file has that name");
}

static void paths_resolve(void **state) {
    assert_false(setenv("HOME", "/home/u", 1) || chdir("/"));
    assert_string_equal(sw_path_directory(*state, "a/b/c"), "a/b");
    assert_string_equal(sw_path_directory(*state, "c"), ".");
    assert_string_equal(sw_path_directory(*state, "/c"), "/");
    assert_string_equal(sw_path_resolve(*state, "jobs", "./x.npy"), "/jobs/x.npy");
    assert_string_equal(sw_path_resolve(*state, "/a", "..//b/"), "/a/../b");
    assert_string_equal(sw_path_resolve(*state, "/a", "/b"), "/b");
    assert_string_equal(sw_path_resolve(*state, "/a", "~/b"), "/home/u/b");
    assert_string_equal(sw_path_resolve(*state, "/a", "~b"), "/a/~b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_reader_keeps_the_old_content),
        scratch_test(a_failed_write_loses_nothing),
        scratch_test(pages_of_any_length_and_address_are_written),
        scratch_test(a_link_stays_a_link),
        scratch_test(only_regular_files_map),
        scratch_test(directories_are_made),
        scratch_test(paths_resolve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
