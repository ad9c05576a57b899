// The passes as users know them, and the flags that steer them. docs/fusion.md describes both.
#pragma once

#include "graph/graph.h"
#include "graph/target.h"

// In running order.
typedef enum {
    SW_PASS_ATTENTION,
    SW_PASS_EXPANDER,
    SW_PASS_CLUSTER,
    SW_PASS_INSERT_PAD_OPS,
    SW_PASS_REORDER_OPS,
    SW_PASS_RAISE_REDUCTION_PRECISION,
    SW_PASS_ARITHMETIC_SIMPLIFY,
    SW_PASS_CSE,
    SW_PASS_TRANSFORM_OP_OPTIMIZER,
    SW_PASS_SPLITTER,
    SW_PASS_ELIMINATE_REDUNDANT_PARAMETERS,
    SW_PASS_MATMUL_TAIL,
    SW_PASS_ATOMIC_ADD,
    SW_PASS_STITCH_FUSION,
    SW_PASS_PARALLEL_FUSION,
    SW_PASS_REWRITE_OUTPUT_SHAPE,
    SW_PASS_DEPTH_FIRST,
    SW_PASS_COUNT
} sw_pass_code;

typedef uint32_t sw_pass_set;
#define SW_PASS_BIT(code) ((sw_pass_set)1 << (code))

// Users write "stage_id.pass_id" or "stage_name.pass_name".
typedef struct {
    int stage_id, pass_id; // from 0 and from 1
    const char *stage_name, *pass_name;
    int level; // from which it runs
    bool gpu_only, cpu_only;
} sw_pass_info;

sw_pass_info sw_pass_info_of(sw_pass_code code);

typedef enum { SW_BY_LEVEL, SW_FORCED_ON, SW_FORCED_OFF } sw_switch;

typedef SW_VEC(const char *) sw_op_names; // as the op table has them

// Changes to the ops that a pass takes. If `only` has any, it replaces the default and the other two.
typedef struct {
    sw_op_names enable, disable, only;
} sw_op_choice;

bool sw_op_names_hold(const sw_op_names *names, const char *name);
bool sw_op_is_chosen(const sw_op_choice *choice, const sw_op *op);

// Gathers over every call that is given it.
typedef struct {
    sw_pass_set ran;
} sw_fusion_report;

// Receives the graph after each pass that runs, labelled as in "stage1_cluster_2_graph_kernel_cluster". Also
// what sw_preprocess gets, as "forward", and what sw_fuse gets and gives, as "input" and "output".
typedef struct {
    sw_status (*write)(void *context, const char *graph_name, const char *label, const sw_graph *graph);
    void *context;
    const char *graph_name; // such as "update"
} sw_fusion_dump;

// Any field that is 0 has the level's default.
typedef struct {
    int opt_level; // 0: a kernel an op
    sw_pass_set enable_pass, disable_pass;
    sw_op_choice expand_ops, cluster_ops;
    sw_switch enable_stitch_fusion, enable_parallel_fusion, enable_recompute_fusion;
    sw_cost_model cost;       // without one, a plain roofline of the target
    sw_fusion_dump dump;      // optional
    sw_fusion_report *report; // optional
} sw_fusion_options;

typedef enum {
    SW_PASS_RUNS,
    SW_PASS_DISABLED,    // by disable_pass, or by its own flag
    SW_PASS_ABOVE_LEVEL, // and not enabled
    SW_PASS_NEEDS_GPU,   // which enable_pass cannot change
    SW_PASS_NEEDS_CPU,   // likewise
} sw_pass_verdict;

sw_pass_verdict sw_pass_verdict_of(sw_pass_code code, const sw_target *target,
                                   const sw_fusion_options *options);

static inline bool sw_switch_is_on(sw_switch flag, bool by_level) {
    return flag == SW_BY_LEVEL ? by_level : flag == SW_FORCED_ON;
}
