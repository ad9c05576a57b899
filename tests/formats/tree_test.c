#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/tree.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <string.h>

static sw_status read_yaml(sw_arena *arena, const char *text, sw_tree **tree) {
    save_text("t.yaml", text);
    return sw_yaml_read(arena, "t.yaml", tree);
}

static sw_tree *yaml(sw_arena *arena, const char *text) {
    sw_tree *tree = NULL;
    assert_ok(read_yaml(arena, text, &tree));
    return tree;
}

static sw_status read_json(sw_arena *arena, const char *text, sw_tree **tree) {
    save_text("t.json", text);
    return sw_json_read(arena, "t.json", tree);
}

// One line, with no newline.
static const char *json(sw_arena *arena, const sw_tree *tree) {
    const char *text = NULL;
    assert_ok(sw_json_format(arena, tree, SW_JSON_ONE_LINE, &text));
    return sw_arena_format(arena, "%.*s", (int)strlen(text) - 1, text);
}

static void yaml_as_people_write_it(void **state) {
    const char *const cases[][2] = {
        {"[1e-3, 1_000, 0x10, 010, -.5, +2, 1., 9223372036854775807]",
         "[0.001,1000,16,10,-0.5,2,1.0,9223372036854775807]"},
        {"[yes, No, ON, off, True, ~, null, y]", "[true,false,true,false,true,null,null,\"y\"]"},
        {"['1', \"no\", !!str 2, 1.2.3, 1e, _1, inf, 1KiB]",
         "[\"1\",\"no\",\"2\",\"1.2.3\",\"1e\",\"_1\",\"inf\",\"1KiB\"]"},
        {"\xEF\xBB\xBF# note\r\na:\t1\r\nb:\r\n  - x # note\r\n", "{\"a\":1,\"b\":[\"x\"]}"},
        {"---\non: 1\n007:\n...\n---\n", "{\"on\":1,\"007\":null}"},
        {"a: &A {x: 1, y: 1}\nb: {x: 2, <<: [*A, {y: 3, z: 3}]}",
         "{\"a\":{\"x\":1,\"y\":1},\"b\":{\"x\":2,\"y\":1,\"z\":3}}"},
        {"'<<': 1", "{\"<<\":1}"},
        {"# nothing\n", "null"},
        {"", "null"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_string_equal(json(*state, yaml(*state, cases[i][0])), cases[i][1]);
    sw_tree *tree = NULL;
    save_bytes("t.yaml",
               "\xFF\xFE"
               "a\0:\0 \0"
               "1\0",
               10); // UTF-16
    assert_ok(sw_yaml_read(*state, "t.yaml", &tree));
    assert_string_equal(json(*state, tree), "{\"a\":1}");
}

static void bad_yaml_names_the_line(void **state) {
    const char *const cases[][3] = {
        {"a: 1\nb: 2\na: 3\n", "t.yaml:3: ", "'a' appears twice, first at t.yaml:1"},
        {"a: 1\n---\nb: 2\n", "t.yaml:3: ", "second YAML document"},
        {"a:\n\tb: 1\n", "t.yaml:2: ", "indent with spaces"},
        {"a:\n  b: 1\n\tc: 1\n", "t.yaml:3: ", "indent with spaces"},
        {"a: [1,\n  2\nb: 3\n", "t.yaml:3: ", "from line 1"},
        {"a: 1\nb: caf\xE9\n", "t.yaml:2: ", "UTF-8"},
        {"a: 1\nb:\xC2\xA0x\nc: 3\n", "t.yaml:2: ", "no-break space"},
        {"a:\n  b:\xC2\xA0x\n  c: 3\n", "t.yaml:2: ", "no-break space"},
        {"a: 1 # see:\xC2\xA0x\nb: c: 3\n", "t.yaml:2: ", "mapping values"},
        {"```yaml\na: 1\n```\n", "t.yaml:1: ", "Markdown fence"},
        {"a: &A [*A]\n", "t.yaml:1: ", "*A names no anchor"},
        {"\na: !!python/tuple [1]\n", "t.yaml:2: ", "python/tuple"},
        {"[a]: 1\n", "t.yaml:1: ", "a key is a list"},
        {"<<: 1\n", "t.yaml:1: ", "expected a map"},
        {"a: \"x\\0y\"\n", "t.yaml:1: ", "NUL"},
    };
    sw_tree *tree = NULL;
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_fails(read_yaml(*state, cases[i][0], &tree), SW_INVALID, cases[i][1], cases[i][2]);
}

static void limits_hold(void **state) {
    sw_tree *tree = NULL;
    sw_text bomb = sw_text_in(*state), deep = sw_text_in(*state);
    sw_text_add(&bomb, "- &a0 [x, x]\n");
    for (int i = 0; i < 40; i++)
        sw_text_add(&bomb, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_fails(read_yaml(*state, bomb.chars, &tree), SW_INVALID, "100000 values");
    for (int i = 0; i < 200; i++)
        sw_text_add(&deep, i < 100 ? "[" : "]");
    assert_fails(read_yaml(*state, deep.chars, &tree), SW_INVALID, "64 levels");
    assert_fails(read_json(*state, deep.chars, &tree), SW_INVALID, "64 levels");
    assert_fails(read_yaml(*state, sw_arena_format(*state, "%*d", SW_YAML_MAX_BYTES + 1, 1), &tree),
                 SW_INVALID, "limit");
}

static void nodes_know_their_line(void **state) {
    sw_tree *trees[2] = {yaml(*state, "\na: 'x'\nb:\n  - 1\n  - 2\n")};
    assert_ok(read_json(*state,
                        "\xEF\xBB\xBF{\r\n\"a\": \"\\\"]\\\\\", \"e\": [{}, []],\n\"b\": [\n-1.5e3,\ntrue]}",
                        &trees[1]));
    for (int i = 0; i < 2; i++) {
        assert_int_equal(sw_tree_get(trees[i], "a")->line, 2);
        assert_int_equal(sw_tree_get(trees[i], "b")->line, 3);
        assert_string_equal(sw_tree_where(*state, sw_tree_get(trees[i], "b")->children.items[1]),
                            i ? "t.json:5" : "t.yaml:5");
    }
    assert_string_equal(json(*state, trees[1]), "{\"a\":\"\\\"]\\\\\",\"e\":[{},[]],\"b\":[-1500.0,true]}");
}

static void bad_json_names_the_line(void **state) {
    sw_tree *tree = NULL;
    assert_fails(read_json(*state, "{\"a\": 1,\n\"a\": 2}", &tree), SW_INVALID, "t.json:2: ", "twice");
    assert_fails(read_json(*state, "[1,\n2,,]", &tree), SW_INVALID, "t.json:2: ", "bad JSON");
    assert_fails(read_json(*state, "[1]\n[2]", &tree), SW_INVALID, "t.json:2: ", "bad JSON");
    assert_fails(read_json(*state, "[1,\n2", &tree), SW_INVALID, "t.json:2: ", "cut off");
    assert_fails(sw_json_parse(*state, "text", "[1]\0x", 5, &tree), SW_INVALID, "byte 3");
}

static void scalars_convert(void **state) {
    const struct {
        const char *text;
        int64_t integer, bytes; // -1 where it is none
    } cases[] = {{"1e3", 1000, 1000},     {"'12'", 12, 12}, {"1KiB", -1, 1024},  {"8 GB", -1, 8000000000},
                 {"1.5mib", -1, 1572864}, {"1e30", -1, -1}, {"8G", -1, -1},      {"-2", -2, -1},
                 {"true", -1, -1},        {"[1]", -1, -1},  {"2.5KB", -1, 2500}, {"50%", -1, -1}};
    for (int i = 0; i < SW_COUNT(cases); i++) {
        int64_t value = 0;
        const sw_tree *node = yaml(*state, cases[i].text);
        assert_int_equal(sw_tree_as_integer(node, &value) ? value : -1, cases[i].integer);
        assert_int_equal(sw_tree_as_bytes(node, &value) ? value : -1, cases[i].bytes);
    }
}

static void assert_round_trips(sw_arena *arena, const sw_tree *tree) {
    const char *text = NULL;
    sw_tree *back = NULL;
    assert_ok(sw_yaml_format(arena, tree, &text));
    assert_string_equal(json(arena, yaml(arena, text)), json(arena, tree));
    assert_ok(sw_json_format(arena, tree, SW_JSON_INDENTED, &text));
    assert_ok(read_json(arena, text, &back));
    assert_string_equal(json(arena, back), json(arena, tree));
}

static void text_stays_text(void **state) {
    const char *const texts[] = {"",     "no", "null", "1e3",  "007",        "a: b", "a #b",
                                 "- a",  "*a", "<<",   "~",    " a",         "a ",   "a\nb",
                                 "a\tb", "é☃", "'\"",  "a,b]", "2024-01-02", "\x1B", "a\\b"};
    sw_tree *map = sw_tree_map(*state), *list = sw_tree_set(*state, map, "list", sw_tree_list(*state));
    for (int i = 0; i < SW_COUNT(texts); i++) {
        sw_tree_set(*state, map, texts[i], sw_tree_string(*state, texts[i]));
        sw_tree_append(*state, list, sw_tree_string(*state, texts[i]));
    }
    assert_round_trips(*state, map);
    const char *text = NULL;
    assert_fails(sw_yaml_format(*state, sw_tree_string(*state, "caf\xE9"), &text), SW_INVALID, "UTF-8");
}

static void numbers_round_trip(void **state) {
    sw_tree *list = sw_tree_list(*state);
    for (uint64_t i = 0; i < 500; i++) {
        union {
            uint64_t bits;
            double real;
            float single;
        } value = {sw_random_bits(3, i) & ~0x4000000040000000U}; // finite either way
        assert_true(sw_tree_append(*state, list, sw_tree_real(*state, value.real))->real == value.real);
        assert_true((float)sw_tree_float(*state, value.single)->real == value.single);
        sw_tree_append(*state, list, sw_tree_integer(*state, (int64_t)value.bits));
    }
    assert_round_trips(*state, list);
    assert_string_equal(json(*state, sw_tree_float(*state, 0.1F)), "0.1");
    assert_string_equal(json(*state, sw_tree_real(*state, 1e-8)), "1.0e-08");
    assert_string_equal(json(*state, sw_tree_real(*state, NAN)), "null");
    assert_string_equal(sw_tree_real(*state, -INFINITY)->text, "-.inf");
}

static void maps_are_edited_in_place(void **state) {
    sw_tree *map = yaml(*state, "{a: &A {x: 1}, b: 2, c: *A}");
    sw_tree_set(*state, sw_tree_get(map, "a"), "x", sw_tree_null(*state));
    sw_tree_remove(map, "b");
    sw_tree_remove(map, "absent");
    assert_string_equal(json(*state, map), "{\"a\":{\"x\":null},\"c\":{\"x\":1}}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(yaml_as_people_write_it),
        scratch_test(bad_yaml_names_the_line),
        scratch_test(limits_hold),
        scratch_test(nodes_know_their_line),
        scratch_test(bad_json_names_the_line),
        scratch_test(scalars_convert),
        scratch_test(text_stays_text),
        scratch_test(numbers_round_trip),
        scratch_test(maps_are_edited_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
