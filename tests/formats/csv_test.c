#include "base/numbers.h"
#include "base/text.h"
#include "formats/csv.h"
#include "tests/support/scratch.h"

#include <string.h>

typedef struct {
    sw_csv csv;
    sw_texts labels;
    sw_tensor values;
} table;

// Reads a.csv as a job does. The columns are separated by bars.
static sw_status try_read(sw_arena *arena, const char *columns, sw_decimal_mark mark, table *read) {
    sw_texts names = {0};
    sw_data_file file;
    sw_array array;
    *read = (table){0};
    for (char *rest = sw_arena_string(arena, columns); rest;)
        SW_PUSH(arena, &names, strsep(&rest, "|"));
    assert_ok(sw_data_file_open(arena, "a.csv", &file));
    SW_TRY(sw_csv_open(arena, &file, &names, &read->csv));
    if (read->csv.fields.count == 1)
        SW_TRY(sw_csv_find_labels(arena, &read->csv, 1, &read->labels));
    SW_TRY(sw_csv_array(arena, &read->csv, mark, &read->labels, &array));
    read->values = (sw_tensor){array.type, (void *)array.file.bytes.data};
    return SW_OK;
}

// The values with spaces between them, or the message.
static const char *outcome(sw_arena *arena, const char *text, const char *columns, sw_decimal_mark mark) {
    table read;
    sw_text found = sw_text_in(arena);
    save_text("a.csv", text);
    sw_status status = try_read(arena, columns, mark, &read);
    if (status) {
        assert_int_equal(sw_status_code(status), SW_INVALID);
        sw_text_add(&found, "%s", sw_status_message(status));
    }
    for (int64_t i = 0; !status && i < sw_shape_size(&read.values.type.shape); i++) {
        double value = sw_tensor_real(&read.values, i);
        if (read.labels.count)
            sw_text_add(&found, "%s<%s>", i ? " " : "", read.labels.items[(int)value]);
        else
            sw_text_add(&found, "%s%.15g", i ? " " : "", value);
    }
    sw_status_free(status);
    return found.chars;
}

static void files_as_people_save_them_give_the_clean_values(void **state) {
    const char *const files[] = {
        "a,b,note\n1234.5,-2,x\n0.25,3,y\n",
        "\uFEFFa,b\r\n1234.5,-2\r\n0.25,3",
        "a,b\r1234.5,-2\r0.25,3\r",
        "b;a\n-2;1234,5\n3;0,25\n",
        "sep=;\na;b;note, long\n1.234,5;-2;x, y\n,25;+3;\n",
        "a\tnote\tb\n1\u202F234,5\t\t\u22122\n2,5E-01\t\t3,0\n",
        "a|b\n1'234.5|-2\n2.5D-1|3.\n",
        "\"a\",\"b\"\n\"1,234.5\",\"-2\"\n\"0.25\",\" 3 \"\n",
        "a,b\n\"1234,5\",-2\n\"0,25\",3\n",
        "note,a,b\n\"two\nlines, \"\"quoted\"\"\",1234.5,-2\n5\" disk,0.25,3\n",
        "\n\nA,,\nRuns of May; all sites,,\n,,\n A , B\u00A0,\n\n 1234.5 ,-2,\n,,\n0.25,3,\n  \n",
        "# a,b\n1234.5,-2\n0.25,3\n",
        ",a,b\n0,1234.5,-2\n1,0.25,3\n",
        "a,A,b\n1234.5,7,-2\n0.25,7,3\n",
    };
    for (int i = 0; i < SW_COUNT(files); i++)
        assert_string_equal(outcome(*state, files[i], "a|b", SW_DECIMAL_AUTO), "1234.5 -2 0.25 3");
}

static void names_and_patterns_choose_columns(void **state) {
    const char *const cases[][3] = {
        {"id,TEMP\u00C9RATURE [K],p1,P2\n7,1,2,3\n", "p*|temp\u00E9rature [k]", "2 3 1"},
        {"Gro\u0308\u00DFe,b\ne\u0301t,1\nfar,1\n\u00E9t,1\n", "GR\u00D6SSE", "<\u00E9t> <far> <\u00E9t>"},
        {"kind,n\nsum,1\nother,2\nsum,3\n", "n", "1 2 3"},
        {"Title\n,x,y\n0,1,2\n", "*", "1 2"},
        {"a*b,axb\n1,2\n", "a*b", "1"},
        {"0,1\n1,0\n5,6\n", "1|0", "0 1 6 5"},
        {"Price\nid,price\n1,2\n", "price", "2"},
        {"y\n1,5\n2\n", "y", "1.5 2"},
        {"ok,n\nTRUE,1\nfalse,2\n", "ok", "1 0"},
        {"n,kind\n1, cat\n2,\"a, b\"\n3,cat\n", "kind", "<cat> <a, b> <cat>"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_string_equal(outcome(*state, cases[i][0], cases[i][1], SW_DECIMAL_AUTO), cases[i][2]);
}

static void the_file_or_the_job_settles_the_decimal_mark(void **state) {
    const char *const settled[][2] = {
        {"a,b\n1.234,0\n", "1.234"},           {"a\n1.234\n", "1.234"},
        {"a;b\n1.234;0\n2,5;0\n", "1234 2.5"}, {"a;b\n1,234;0\n2.5;0\n", "1234 2.5"},
        {"a;b\n1,234;0,5\n", "1.234"},         {"a,b\n1.234,0\n\"2,5\",0\n", "1234 2.5"},
        {"a,b\n\"1,234\",0.5\n", "1234"},      {"a;b\n1,234;0\n12,34,567;0\n", "1234 1234567"},
    };
    for (int i = 0; i < SW_COUNT(settled); i++)
        assert_string_equal(outcome(*state, settled[i][0], "a", SW_DECIMAL_AUTO), settled[i][1]);
    const char *const doubtful[] = {"a;b\n7;0\n1,234;0\n", "a\tb\n7\t0\n1.234\t0\n",
                                    "a,b\n1.234,0\n\"1,234\",0\n", "a;b\n7;192.168.100.200\n1.234;0\n",
                                    "a\n7\n1,234\n"};
    for (int i = 0; i < SW_COUNT(doubtful); i++) {
        const char *message = outcome(*state, doubtful[i], "a", SW_DECIMAL_AUTO);
        assert_true(strstr(message, "a.csv: line 3: column 'a' has '1") && strstr(message, "decimal: comma"));
    }
    assert_string_equal(outcome(*state, doubtful[0], "a", SW_DECIMAL_COMMA), "7 1.234");
    assert_string_equal(outcome(*state, doubtful[0], "a", SW_DECIMAL_POINT), "7 1234");
    assert_non_null(strstr(outcome(*state, "a\n0.5\n", "a", SW_DECIMAL_COMMA), "says decimal: comma"));
}

static void a_message_names_the_line_and_the_cause(void **state) {
    const char *const cases[][3] = {
        {"", "a", "the file is empty"},
        {"T\nid;Hight;w\n1;2;3\n", "height",
         "line 2: found no column 'height' among 'id', 'Hight', 'w'; did you mean 'Hight'?"},
        {"1,2\n3,4\n", "a", "line 1: found numbers, expected a header"},
        {"1,2\n3,4\n", "*", "expected a header"},
        {"5,6\n0,1\n2,3\n", "0|1", "expected a header"},
        {"a,b,a\n1,2,3\n", "a", "line 1: several columns are named 'a'"},
        {"caf\xE9,b\n1,2\n", "caf\u00E9", "not UTF-8"},
        {"a,b\r\n\r\n1,2\r\n3\r\n", "a", "line 4: found 1 field, expected 2"},
        {"a,b\n1,5,2,5\n", "a", "line 2: found 4 fields, expected 2"},
        {"a,b\n1,\"x\ny\"\n,2\n", "a", "line 4: column 'a' is empty"},
        {"a,b\n1,2\nNaN,2\n", "a", "line 3: column 'a' has 'NaN': expected a finite number"},
        {"a,b\n1,1e999\n", "a|b", "'1e999': expected a finite number"},
        {"a,b\n1,0x10\n", "a|b", "'0x10'"},
        {"a;b\n1,5;2\n2.5;2\n", "a", "line 3: column 'a' has '2.5': line 2 has a decimal comma"},
        {"a,b\nn/a,1\n2,1\n", "a", "line 3: column 'a' has '2': line 2 has the text 'n/a'"},
        {"a,b\nx\xE9,1\n", "a", "UTF-8"},
        {"a,b\n1,\"x\n2,y\n", "a", "line 2: a quote opens a field"},
        {"a,b\n1,\"x\n2,\"y\"\n3,z\n", "a", "line 2: a quote opens a field"},
        {"id,a\nx,1\ny,2\nTotal,3\n\n", "a", "line 4: the last row is headed as a total"},
        {"a,b\ncat,1\nCat,2\n", "a", "'cat' and 'Cat' differ only in letter case"},
        {"PK\3\4", "a", "zip archive"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++) {
        const char *message = outcome(*state, cases[i][0], cases[i][1], SW_DECIMAL_AUTO);
        if (!strstr(message, cases[i][2]))
            fail_msg("expected '%s', got: %s", cases[i][2], message);
    }
    save_bytes("a.csv",
               "\xFF\xFE"
               "a\0\n\0",
               6);
    assert_fails(try_read(*state, "a", SW_DECIMAL_AUTO, &(table){0}), SW_INVALID, "line 1", "UTF-8");
}

static const char *repeated(sw_arena *arena, const char *head, const char *format, int count,
                            const char *tail) {
    sw_text text = sw_text_in(arena);
    sw_text_add(&text, "%s", head);
    for (int i = 0; i < count; i++)
        sw_text_add(&text, format, i);
    sw_text_add(&text, "%s", tail);
    return text.chars;
}

static void limits_are_kept(void **state) {
    const char *const cases[][2] = {
        {repeated(*state, "a\n\"", "%31d\n", SW_CSV_MAX_ROW_BYTES / 32, "1"),
         "line 2: the row passes the limit of 4 MiB"},
        {repeated(*state, "a", ",%d", SW_CSV_MAX_FIELDS, "\n"), "limit of 65536 fields"},
        {repeated(*state, "a\n", "x%d\n", SW_CSV_MAX_LABELS + 1, ""), "limit of 65536 labels"},
        {repeated(*state, "", "title %d\n", SW_CSV_MAX_TITLE_ROWS + 1, "a\n7\n"), "found no column 'a'"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++) {
        const char *message = outcome(*state, cases[i][0], "a", SW_DECIMAL_AUTO);
        if (!strstr(message, cases[i][1]))
            fail_msg("expected '%s', got: %.200s", cases[i][1], message);
    }
    const char *titled = repeated(*state, "", "title %d\n", SW_CSV_MAX_TITLE_ROWS, "a\n7\n");
    assert_string_equal(outcome(*state, titled, "a", SW_DECIMAL_AUTO), "7");
}

// Rows of 11 bytes meet the ends of the reader's chunks at every place, between CR and LF too.
static void a_large_file_is_read_in_chunks_and_cached(void **state) {
    enum { ROWS = 80000 };
    table read;
    for (int time = 0; time < 2; time++) {
        save_text("a.csv", repeated(*state, "a;b\r\n", "%05d,5;1\r\n", ROWS, ""));
        assert_ok(try_read(*state, "a", SW_DECIMAL_AUTO, &read));
        assert_int_equal(read.values.type.shape.dims[0], ROWS);
        for (int i = 0; i < ROWS; i++)
            assert_true(sw_tensor_real(&read.values, i) == i + 0.5);
    }
    assert_ok(try_read(*state, "b", SW_DECIMAL_AUTO, &read));
    assert_true(sw_tensor_real(&read.values, 9) == 1);
    save_text("a.csv", repeated(*state, "a;b\r\n", "%05d,5;1\r\n", ROWS, "x;1"));
    assert_fails(try_read(*state, "a", SW_DECIMAL_AUTO, &read), SW_INVALID, "line 80002:");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(files_as_people_save_them_give_the_clean_values),
        scratch_test(names_and_patterns_choose_columns),
        scratch_test(the_file_or_the_job_settles_the_decimal_mark),
        scratch_test(a_message_names_the_line_and_the_cause),
        scratch_test(limits_are_kept),
        scratch_test(a_large_file_is_read_in_chunks_and_cached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
