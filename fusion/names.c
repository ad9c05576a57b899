#include "fusion/names.h"

#include "base/numbers.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

const char *sw_pass_name(sw_arena *arena, sw_pass_code code) {
    sw_pass_info pass = sw_pass_info_of(code);
    return sw_arena_format(arena, "%s.%s", pass.stage_name, pass.pass_name);
}

static const char *pass_id(sw_arena *arena, sw_pass_code code) {
    sw_pass_info pass = sw_pass_info_of(code);
    return sw_arena_format(arena, "%d.%d", pass.stage_id, pass.pass_id);
}

static bool same_but_for_case_and_underscores(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "_");
        b += strspn(b, "_");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

sw_status sw_find_pass(sw_arena *arena, const char *name, sw_pass_code *code) {
    enum { FORMS = 3 }; // the last, the name without its stage, is only for suggesting
    const char *forms[SW_PASS_COUNT * FORMS], **next = forms;
    for (*code = 0; *code < SW_PASS_COUNT; ++*code, next += FORMS) {
        next[0] = pass_id(arena, *code);
        next[1] = sw_pass_name(arena, *code);
        next[2] = sw_pass_info_of(*code).pass_name;
        if (!strcmp(name, next[0]) || same_but_for_case_and_underscores(name, next[1]))
            return SW_OK;
    }
    const char *nearest = sw_nearest(name, forms, SW_COUNT(forms));
    for (int i = 0; i < SW_COUNT(forms); i++)
        if (forms[i] == nearest)
            *code = i / FORMS;
    return sw_error(SW_INVALID,
                    "unknown pass '%s'; did you mean %s (%s)? 'swingle plan JOB --passes' lists them", name,
                    sw_pass_name(arena, *code), pass_id(arena, *code));
}

// MindSpore's and ONNX's names, where they differ from ours by more than case and underscores.
// clang-format off
static const struct {
    const char *names, *ops;
} aliases[] = {
    {"GeLU", "gelu gelu_tanh"},
    {"LayerNormalization", "layer_norm"},
    {"BatchNorm BatchNormalization", "batch_norm batch_mean batch_variance"},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits SoftmaxCrossEntropyLoss", "cross_entropy"},
    {"FlashAttentionScore", "attention"},
    {"FlashAttentionScoreGrad", "attention_grad"},
    {"RealDiv Reciprocal", "div"},
    {"Maximum", "max"},
    {"Minimum", "min"},
    {"Mod", "rem"},
    {"Rsqrt", "sqrt"},
    {"ReduceMean", "reduce_sum"},
    {"Where", "select"},
    {"NotEqual", "equal"},
    {"Greater", "less"},
    {"GreaterEqual GreaterOrEqual LessOrEqual", "less_equal"},
    {"LogicalNot", "not"},
    {"LogicalAnd", "and"},
    {"LogicalOr", "or"},
    {"LogicalXor", "xor"},
    {"Assign Identity", "copy"},
    {"StopGradient", "detach"},
    {"GatherD GatherElements", "gather"},
    {"UnsortedSegmentSum", "scatter_add"},
    {"ExpandDims Squeeze Unsqueeze Flatten", "reshape"},
    {"BroadcastTo Expand Tile", "broadcast"},
    {"StridedSlice Split", "slice"},
    {"BatchMatMul Gemm", "matmul"},
    {"Conv2D", "conv"},
    {"MaxPool AvgPool AveragePool", "pool"},
    {"TensorAdd AddN AssignAdd BiasAdd Sum", "add"},
    {"Square", "mul"},
};
// clang-format on

// Ops of MindSpore's expander that are primitives here from the start.
static const char born_open[] = "AddN AssignAdd BiasAdd BiasAddGrad Square SquareSumAll Tile ExpandDims "
                                "Squeeze ReduceMean MatMul BatchMatMul "
                                "Erfc GeLUGrad ReluGrad SigmoidGrad TanhGrad SqrtGrad RsqrtGrad MaximumGrad "
                                "MinimumGrad DropoutGrad SoftmaxGrad "
                                "SoftmaxGradExt LogSoftmaxGrad LayerNormGrad BatchNormGrad "
                                "SigmoidCrossEntropyWithLogits Adam AdamWeightDecay "
                                "FusedAdam FusedAdamWeightDecay";

static sw_op_names words_of(sw_arena *arena, const char *text) {
    sw_op_names words = {0};
    for (char *rest = sw_arena_string(arena, text); rest;)
        SW_PUSH(arena, &words, strsep(&rest, " "));
    return words;
}

static bool is_among(sw_arena *arena, const char *name, const char *text) {
    sw_op_names words = words_of(arena, text);
    for (int i = 0; i < words.count; i++)
        if (same_but_for_case_and_underscores(name, words.items[i]))
            return true;
    return false;
}

// Our names of the ops, with spaces between; NULL if there are none. Our own spelling comes first, so
// that "gelu" is one op, where "GeLU" is both.
static const char *translate(sw_arena *arena, const char *name) {
    const sw_op *own = sw_op_named(name);
    if (own)
        return own->name;
    for (int i = 0; i < SW_COUNT(aliases); i++)
        if (is_among(arena, name, aliases[i].names))
            return aliases[i].ops;
    for (sw_opcode code = 0; code < SW_OP_COUNT; code++)
        if (same_but_for_case_and_underscores(name, sw_op_of(code)->name))
            return sw_op_of(code)->name;
    return NULL;
}

static sw_status unknown_op(sw_arena *arena, const char *name) {
    sw_text known = sw_text_in(arena);
    for (sw_opcode code = 0; code < SW_OP_COUNT; code++)
        sw_text_add(&known, "%s ", sw_op_of(code)->name);
    for (int i = 0; i < SW_COUNT(aliases); i++)
        sw_text_add(&known, "%s ", aliases[i].names);
    sw_text_add(&known, "%s", born_open);
    sw_op_names words = words_of(arena, known.chars);
    return sw_error(SW_INVALID, "unknown op '%s'; did you mean %s?", name,
                    sw_nearest(name, words.items, words.count));
}

// Why the op has no place in the list; NULL if it has one.
static const char *objection(sw_op_list list, const sw_op *op) {
    if (op->op_class == SW_CLASS_LEAF)
        return "is a value that no kernel computes";
    if (op->op_class == SW_CLASS_COLLECTIVE)
        return "is a message between ranks, which always runs by itself";
    if (op->op_class == SW_CLASS_CUSTOM)
        return "is a call into your library, which always runs by itself";
    if (list.expands)
        return op->expand ? NULL : "is a primitive, with nothing to open; the cluster lists take primitives";
    if (op->op_class == SW_CLASS_VIEW && list.disables)
        return "is a view, which its readers look through, so it has no kernel to run in";
    if (op->op_class == SW_CLASS_LIBRARY && op->code != SW_OP_MATMUL && !list.disables)
        return "is a library's routine, which always runs by itself";
    return NULL;
}

sw_status sw_add_ops_named(sw_arena *arena, sw_op_list list, const char *name, sw_op_names *ops) {
    const char *ours = translate(arena, name);
    if ((list.expands || !ours) && is_among(arena, name, born_open)) {
        if (list.disables || !list.expands)
            return sw_error(
                SW_INVALID,
                "'%s' is built from primitives before fusion, so no pass sees it as one op; remove it, "
                "or name its primitives in a cluster list",
                name);
        SW_PUSH(arena, ops, sw_arena_string(arena, name)); // it asks for what is so, and matches no node
        return SW_OK;
    }
    if (!ours)
        return unknown_op(arena, name);
    sw_op_names meant = words_of(arena, ours);
    for (int i = 0; i < meant.count; i++) {
        const sw_op *op = sw_op_named(meant.items[i]);
        if (objection(list, op))
            return sw_error(SW_INVALID, "'%s' %s; remove it from this list", name, objection(list, op));
        SW_PUSH(arena, ops, op->name);
    }
    return SW_OK;
}
