// docs/ops.md ends with the op table. With SWINGLE_WRITE_DOCS set, this writes it there.
#include "base/text.h"
#include "formats/file.h"
#include "formats/onnx/ops.h"
#include "tests/support/check.h"
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <string.h>

static const char path[] = SW_SOURCE_DIR "/docs/ops.md", heading[] = "\n## The table\n";

static int by_name(const void *a, const void *b) {
    return strcmp(((const sw_onnx_op *)a)->name, ((const sw_onnx_op *)b)->name);
}

static void add_attributes(sw_text *page, const sw_onnx_op *op) {
    for (const char *word = op->attributes; word; word = strchr(word + 1, ' ')) {
        const char *name = word + strspn(word, " ");
        sw_text_add(page, "%s `%.*s`", word == op->attributes ? "" : ",", (int)strcspn(name, ":"), name);
    }
}

static void add_family(sw_text *page, const sw_onnx_family *family) {
    size_t count = 0;
    while (family->ops[count].name)
        count++;
    sw_onnx_op *ops = sw_arena_copy(page->arena, family->ops, count * sizeof *ops);
    qsort(ops, count, sizeof *ops, by_name);
    sw_text_add(page, "\n### %s\n\n| Op | Attributes | Limits |\n|---|---|---|\n", family->title);
    for (const sw_onnx_op *op = ops; op < ops + count; op++) {
        sw_text_add(page, "| `%s` |", op->name);
        add_attributes(page, op);
        sw_text_add(page, " |%s%s |\n", op->limits ? " " : "", op->limits ? op->limits : "");
    }
}

static void the_table_is_the_codes(void **state) {
    sw_bytes found = {0};
    assert_ok(sw_map_file(*state, path, &found));
    const uint8_t *table = memmem(found.data, found.size, heading, strlen(heading));
    assert_non_null(table);
    sw_text page = sw_text_in(*state);
    sw_text_add_bytes(&page, found.data, (size_t)(table - found.data) + strlen(heading));
    for (const sw_onnx_family *family = sw_onnx_families; family->title; family++)
        add_family(&page, family);
    if (getenv("SWINGLE_WRITE_DOCS"))
        assert_ok(sw_write_text(path, page.chars));
    else if (page.length != found.size || memcmp(page.chars, found.data, found.size) != 0)
        fail_msg("docs/ops.md is out of date; run this test with SWINGLE_WRITE_DOCS=1");
}

static void no_op_has_two_rows(void **state) {
    (void)state;
    for (const sw_onnx_family *family = sw_onnx_families; family->title; family++)
        for (const sw_onnx_op *op = family->ops; op->name; op++)
            assert_ptr_equal(sw_onnx_op_named(op->name), op);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_table_is_the_codes),
        scratch_test(no_op_has_two_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
