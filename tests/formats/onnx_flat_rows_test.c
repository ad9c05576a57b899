// Rows of a flattened batch: the values stay, and only indices that cannot leave their sample split it.
#include "graph/shard.h"
#include "tests/support/check.h"
#include "tests/support/models.h"
#include "tests/support/onnx_rows.h"
#include "tests/support/scratch.h"

#define FLAT "Reshape x [6] > flat;"
#define TOP "ArgMax x > j axis=1 keepdims=0;"
#define ANY "ReduceMax x [1] > m keepdims=0; Cast m > j to=7;"

static const struct {
    const char *nodes, *result;
    bool mixes;
} rows[] = {
    {FLAT TOP "Add j [0,3] > i; Gather flat i > y", "f32[2] 3 5", false},
    {FLAT TOP "Add [0,3] j > s; Unsqueeze s [1] > i; GatherND flat i > y", "f32[2] 3 5", false},
    {FLAT "TopK x [2] > v j; Reshape [0,3] [2,1] > o; Add j o > i; Gather flat i > y", "f32[2,2] 3 1 5 0",
     false},
    {"Flatten x > flat axis=2;" ANY "Sub j 3 > k; Add k [0,3] > i; Gather flat i > y", "f32[2,1] 1 -6",
     false},
    {FLAT TOP "Add j [3,0] > i; Gather flat i > y", "f32[2] -6 -2", true},
    {FLAT TOP "Add j [0,2] > i; Gather flat i > y", "f32[2] 3 0", true},
    {FLAT ANY "Sub j [0,5] > k; Add k [0,3] > i; Gather flat i > y", "f32[2] 0 0", true},
};

static void values_stay(void **state) {
    for (int i = 0; i < SW_COUNT(rows); i++)
        assert_gives(*state, 20, rows[i].nodes, rows[i].result);
}

static void only_bounded_indices_split(void **state) {
    const sw_tensor x = {.type = {SW_F32, SW_SHAPE(2, 3)}};
    for (int i = 0; i < SW_COUNT(rows); i++) {
        const sw_model *model = model_of(*state, rows[i].nodes, 20);
        const sw_node *mixer = NULL;
        assert_ok(sw_find_sample_mixer(build_model(*state, model, (sw_model_request){.inputs = &x}).graph, 2,
                                       &mixer));
        assert_int_equal(mixer != NULL, rows[i].mixes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(values_stay), scratch_test(only_bounded_indices_split)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
