#include "base/numbers.h"
#include "formats/file.h"
#include "scheduler/placement.h"
#include "tests/support/scratch.h"
#include "train/job.h"

#include <stdlib.h>
#include <string.h>

static const char plain_job[] = "model: {file: model.onnx}\n"
                                "data:\n"
                                "  inputs: {x: x.npy}\n"
                                "  target: y.npy\n"
                                "loss: cross_entropy\n"
                                "train: {epochs: 2, batch: 8}\n";

// The overrides are separated by semicolons.
static sw_status try_load(sw_arena *arena, const char *text, const char *overrides, sw_job *job) {
    SW_VEC(const char *) list = {0};
    char *rest = sw_arena_string(arena, overrides);
    while (rest && *rest)
        SW_PUSH(arena, &list, strsep(&rest, ";"));
    assert_ok(sw_make_directories("jobs"));
    save_text("jobs/job.yaml", text);
    return sw_job_load(arena, "jobs/job.yaml", list.items, list.count, job);
}

static sw_job load(sw_arena *arena, const char *overrides) {
    sw_job job;
    assert_ok(try_load(arena, plain_job, overrides, &job));
    return job;
}

static uint64_t digest_of(sw_job job) {
    uint64_t digest = 0;
    assert_ok(sw_job_digest(&job, &digest));
    return digest;
}

static const char *here(sw_arena *arena, const char *path) {
    return sw_path_resolve(arena, ".", path);
}

static void defaults_are_pytorchs(void **state) {
    sw_job job = load(*state, "");
    const sw_job_optimizer *optimizer = &job.optimizer;
    assert_true(optimizer->name == SW_OPTIMIZER_ADAMW && optimizer->lr == 1e-3 && optimizer->eps == 1e-8);
    assert_true(optimizer->betas[0] == 0.9 && optimizer->betas[1] == 0.999 &&
                optimizer->weight_decay == 0.01);
    assert_true(optimizer->clip_norm == 0 && optimizer->schedule == SW_SCHEDULE_CONSTANT);
    assert_true(job.loss.class_axis == -1 && job.loss.ignore_index == -100);
    assert_true(job.data.shuffle && !job.data.drop_last && job.data.target.divide == 1);
    assert_true(job.model.batch_norm == SW_NORM_AS_EXPORTED && job.fusion.options.opt_level == 2);
    assert_true(job.devices.threads == 0 && job.devices.isa == SW_JOB_NATIVE_ISA &&
                !job.parallel.shares.count);
    assert_true(load(*state, "optimizer.name=adam").optimizer.weight_decay == 0);
    assert_int_equal(load(*state, "fusion.enabled=off").fusion.options.opt_level, 0);
    assert_int_equal(load(*state, "fusion.opt_level=1;fusion.enabled=no").fusion.options.opt_level, 1);
}

static void values_reach_their_fields(void **state) {
    sw_job job = load(
        *state, "train.batch=1e3;train.seed=9_007_199_254_740_993;optimizer.name=SGD;"
                "optimizer.momentum='0.9';optimizer.nesterov=yes;devices.isa=avx2;devices.threads=3;"
                "devices.use=cpu;model.batch_norm=frozen;parallel={strategy: data, shares: [3, 0, 1.5]}");
    assert_true(job.train.batch == 1000 && job.train.seed == 9007199254740993);
    assert_true(job.optimizer.name == SW_OPTIMIZER_SGD && job.optimizer.momentum == 0.9 &&
                job.optimizer.nesterov);
    assert_true(job.devices.isa == SW_ISA_AVX2 && job.devices.threads == 3 && job.devices.use == SW_USE_CPU);
    assert_true(job.model.batch_norm == SW_NORM_FROZEN && job.parallel.strategy == SW_STRATEGY_DATA);
    assert_true(job.parallel.shares.count == 3 && job.parallel.shares.items[2] == 1.5);

    job = load(*state, "model.builtin={name: mlp, widths: [4, 8, 2], activation: tanh}");
    assert_true(!job.model.file && job.model.builtin.width_count == 3 && job.model.builtin.widths[1] == 8);
    assert_int_equal(job.model.builtin.activation, SW_ACTIVATION_TANH);
    job = load(*state, "model.builtin={name: gpt, vocab: 9, length: 4, width: 6, heads: 2, depth: 1}");
    assert_true(job.model.builtin.kind == SW_BUILTIN_GPT && job.model.builtin.hidden == 24);
}

static void paths_start_where_they_were_written(void **state) {
    assert_false(setenv("HOME", "/home/u", 1));
    sw_job job = load(*state, "data.inputs.input.1=b.npy;data.inputs.x.divide=255;data.target=~/y.npy");
    const sw_job_source *inputs = job.data.inputs.items;
    assert_string_equal(job.model.file, here(*state, "jobs/model.onnx"));
    assert_string_equal(job.output.dir, here(*state, "jobs/runs/job"));
    assert_string_equal(inputs[0].file, here(*state, "jobs/x.npy"));
    assert_true(inputs[0].divide == 255);
    assert_string_equal(inputs[1].name, "input.1");
    assert_string_equal(inputs[1].file, here(*state, "b.npy"));
    assert_string_equal(job.data.target.file, "/home/u/y.npy");
    assert_string_equal(load(*state, "output.dir=007").output.dir, here(*state, "007"));
}

static void overrides_displace_and_reset(void **state) {
    sw_job job = load(*state, "train.steps=5");
    assert_true(job.train.steps == 5 && job.train.epochs == 0);
    job = load(*state, "train.steps=5;train.epochs=3");
    assert_true(job.train.steps == 0 && job.train.epochs == 3);
    job = load(*state, "data.synthetic=true");
    assert_true(!job.data.inputs.count && !job.data.target.file && job.data.samples == 128);
    assert_int_equal(load(*state, "loss=mse").loss.name, SW_LOSS_MSE);
    assert_int_equal(load(*state, "loss.ignore_index=0").loss.ignore_index, 0);
    const char *const idle[] = {"data.synthetic=false", "train.steps=null",
                                "optimizer.lr=1;optimizer.lr=null", "optimizer.clip_norm=1;optimizer=~",
                                "data.inputs.z=z.npy;data.inputs.z=null"};
    for (int i = 0; i < SW_COUNT(idle); i++)
        assert_int_equal(digest_of(load(*state, idle[i])), digest_of(load(*state, "")));
}

static void bad_overrides_are_refused(void **state) {
    const char *const cases[][2] = {
        {"optimizer.lr", "expected KEY=VALUE"},
        {"optimizer.lr=", "the value is empty"},
        {"optimizer.betas=[0.9", "bad YAML"},
        {"optimizer.LR=1", "did you mean 'optimizer.lr'?"},
        {"optimiser.lr=1", "unknown key 'optimiser.lr'; did you mean 'optimizer.lr'?"},
        {"optimizer.momentun=null", "did you mean 'optimizer.momentum'?"},
        {"train.lr=1", "did you mean 'optimizer.lr'?"},
        {"steps=1", "did you mean 'train.steps'?"},
        {"train.batch_size=1", "did you mean 'train.batch'?"},
        {"train..batch=1", "unknown key"},
        {"data.target.devide=2", "did you mean 'data.target.divide'?"},
        {"train.batch=0", "found '0', expected an integer from 1"},
        {"train.batch=2.5", "found '2.5', expected an integer"},
        {"train.seed=-1", "at least 0"},
        {"optimizer.lr=0,001", "without a comma"},
        {"optimizer.lr=.nan", "expected a number"},
        {"optimizer.lr=1e999", "expected a number"},
        {"optimizer.clip_norm=0", "write null"},
        {"optimizer.betas=[0.9]", "two numbers"},
        {"optimizer.betas=[0.9, 1]", "below 1"},
        {"optimizer.name=adamww", "expected sgd, adam or adamw; did you mean adamw?"},
        {"optimizer=sgd", "expected a map such as {name: ...}"},
        {"optimizer={name: sgd, nesterov: true}", "a momentum above 0"},
        {"optimizer={name: sgd, dampening: 0.5}", "no momentum"},
        {"optimizer={schedule: cosine, min_lr: 1}", "at most optimizer.lr"},
        {"optimizer.momentum=0.9", "applies only to the optimizer sgd"},
        {"optimizer.min_lr=0", "applies only with optimizer.schedule: cosine"},
        {"loss={name: mse, class_axis: 1}", "applies only to the loss cross_entropy"},
        {"loss=[mse]", "found a list"},
        {"model.builtin={name: mlp, widths: [2, 2], heads: 2}", "heads applies only"},
        {"model.builtin={name: mlp, widths: [2]}", "two or more"},
        {"model.builtin={name: llama, vocab: 9, length: 4, width: 6, heads: 2, depth: 1}",
         "hidden is missing"},
        {"data.shuffle=2", "true or false"},
        {"data.inputs=x.npy", "{x: x.npy}"},
        {"data.target={divide: 2}", "data.target.file is missing"},
        {"data.target.divide=0", "divide: 255"},
        {"data.target={file: a, scale: 2, divide: 2}", "keep one"},
        {"data.eval.every=5", "applies only with data.eval.inputs, "},
        {"data.eval.fraction=1", "below 1"},
        {"data.eval.inputs.x=a", "data.eval.target is missing"},
        {"fusion.opt_level=4", "from 0 to 3"},
        {"devices.threads=0", "or auto"},
        {"devices.use=[gpu]", "cpu or cuda"},
        {"parallel.shares=[0, 0]", "add up to 0"},
        {"parallel.shares=[1, -1]", "at least 0"},
        {"parallel.stages=64", "from 1 to 63, or auto"},
        {"parallel.ranks=2", "a list with each rank's stage"},
        {"parallel.ranks=[0, -1]", "from 0 to 62, or idle"},
        {"parallel.cuts=[]", "a list of 1 to 62 nodes"},
        {"parallel.cuts=[0, 5]", "the stages after the first"},
        {"parallel.budgets=1GiB", "a size for each rank"},
        {"parallel.budgets=[50%]", "a size above 0"},
        {"parallel.host_update=maybe", "true, false or auto"},
        {"devices.memory_limit=0.5", "a size above 0"},
        {"output.dir=''", "expected a path"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_fails(try_load(*state, plain_job, cases[i][0], &(sw_job){0}), SW_INVALID,
                     sw_arena_format(*state, "override %s: ", cases[i][0]), cases[i][1]);
}

static void bad_files_are_refused_at_their_line(void **state) {
    const char *const cases[][2] = {
        {"optimizer:\n  Lr: 1\n", "job.yaml:8: unknown key 'optimizer.Lr'; did you mean 'optimizer.lr'?"},
        {"optimizer.lr: 1\n", "job.yaml:7: unknown key 'optimizer.lr'; only an override joins"},
        {"optimizer: {lr:1}\n", "a space after the colon"},
        {"optimizer:\nlr: 1\n", "job.yaml:8: unknown key 'lr'; did you mean 'optimizer.lr'?"},
        {"optimizer:\n  betas:\n    - 0.9\n    - fast\n", "job.yaml:10: optimizer.betas: found 'fast'"},
    };
    sw_job job;
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_fails(try_load(*state, sw_arena_format(*state, "%s%s", plain_job, cases[i][0]), "", &job),
                     SW_INVALID, cases[i][1]);
    assert_fails(try_load(*state, "\ntrain: {steps: 1, epochs: 1}", "", &job), SW_INVALID,
                 "job.yaml:2: ", "exclude");
    assert_fails(try_load(*state, "", "", &job), SW_INVALID, "job.yaml: the file is empty");
    assert_fails(try_load(*state, "loss: mse", "", &job), SW_INVALID, "job.yaml: model.file is missing",
                 "model.builtin");
    assert_fails(try_load(*state, "- a", "", &job), SW_INVALID, "found a list of 1, expected a job");
    assert_fails(try_load(*state, plain_job, "train.epochs=null", &job), SW_INVALID,
                 "job.yaml:6: train.steps is missing", "train.epochs");
    assert_fails(try_load(*state, plain_job, "loss=mse;loss.ignore_index=0", &job), SW_INVALID,
                 "applies only");
}

static void defaults_that_are_spelled_out_change_nothing(void **state) {
    sw_job job = load(
        *state, "parallel.stages=auto;parallel.micro_batches=auto;output.trace=no;output.resume=auto;"
                "model.frozen=[];recompute={enabled: true, peak_threshold: 0KiB};devices.use=[cpu, cuda]");
    assert_int_equal(digest_of(job), digest_of(load(*state, "")));
}

static void fusion_flags_mean_what_the_keys_do(void **state) {
    const char *const pairs[][2] = {
        {"fusion.flags=--opt_level=3 --enable_pass=1.1,1.2",
         "fusion={opt_level: 3, enable_pass: [cluster.graph_kernel_cluster, 1.1]}"},
        {"fusion.flags=--enabled=off --dump_as_text",
         "fusion={enabled: false, opt_level: 0, dump_as_text: true}"},
        {"fusion.flags=[--enable_stitch_fusion=1, --enable_parallel_fusion=0]",
         "fusion={enable_stitch_fusion: true, enable_parallel_fusion: false}"},
        {"fusion.flags=--repository_path='my kernels'", "fusion.repository_path=my kernels"},
        {"fusion.flags=--recompute_peak_threshold=1KiB", "recompute.peak_threshold=1024"},
        {"fusion.recompute_increment_threshold=1KiB;recompute.increment_threshold=1024",
         "recompute.increment_threshold=1024"},
        {"fusion.flags=--disable_expand_ops=LayerNorm,GeLU;fusion.disable_expand_ops=Gelu, "
         "LayerNormalization",
         "fusion.disable_expand_ops=[gelu, gelu_tanh, layer_norm]"},
        {"fusion.disable_cluster_ops=RealDiv,ReduceSum,Where,MatMul",
         "fusion.disable_cluster_ops=[div, reduce_sum, select, matmul]"},
        {"recompute={enabled: false, budget: 50%, peak_threshold: 1}", "recompute.enabled=false"},
    };
    for (int i = 0; i < SW_COUNT(pairs); i++) {
        assert_int_equal(digest_of(load(*state, pairs[i][0])), digest_of(load(*state, pairs[i][1])));
        assert_int_not_equal(digest_of(load(*state, pairs[i][0])), digest_of(load(*state, "")));
    }
    sw_job job = load(*state, "recompute.enabled=no;fusion.enable_recompute_fusion=yes");
    assert_int_equal(sw_job_fusion_options(&job).enable_recompute_fusion, SW_FORCED_OFF);
    assert_true(load(*state, "recompute.budget=12.5 %").recompute.budget.percent == 12.5);
    assert_int_equal(load(*state, "recompute.budget=2KiB").recompute.budget.bytes, 2048);
}

static void bad_fusion_settings_are_refused_at_their_line(void **state) {
    const char *const cases[][2] = {
        {"fusion: {flags: --opt_levl=1}", "unknown flag '--opt_levl'; did you mean '--opt_level'?"},
        {"fusion: {flags: opt_level=1}", "expected --key=value"},
        {"fusion: {flags: --opt_level 1}", "--opt_level has no value"},
        {"fusion: {flags: --opt_level=4}", "--opt_level: found '4'"},
        {"fusion: {flags: --dump_as_text=maybe}", "true or false"},
        {"fusion: {flags: --repository_path='a}", "never closed"},
        {"fusion: {flags: 3}", "expected a string"},
        {"fusion: {flags: --opt_level=1 --opt_level=2}", "keep one"},
        {"fusion: {flags: --opt_level=1, opt_level: 2}", "sets fusion.opt_level to '2'"},
        {"fusion: {recompute_peak_threshold: 1}\nrecompute: {peak_threshold: 2}",
         "job.yaml:8 sets recompute."},
        {"fusion: {enable_pass: cse}", "did you mean highlevelopt1.cse (2.5)?"},
        {"fusion: {enable_pass: 1.10}", "unknown pass '1.10'"},
        {"fusion: {enable_pass: [[1.1]]}", "expected names"},
        {"fusion: {enable_pass: 2.5, flags: --disable_pass=highlevelopt1.cse}", "also in fusion.enable_pass"},
        {"fusion: {disable_pass: 4.3, enable_stitch_fusion: on}",
         "disable_pass has highlevelopt2.stitch_fusion"},
        {"fusion: {disable_expand_ops: Sofmax}", "unknown op 'Sofmax'; did you mean softmax?"},
        {"fusion: {enable_expand_ops: Mul}", "is a primitive"},
        {"fusion: {disable_expand_ops: LayerNormGrad}", "built from primitives"},
        {"fusion: {disable_cluster_ops: ExpandDims}", "is a view"},
        {"fusion: {enable_cluster_ops: Conv2D}", "always runs by itself"},
        {"recompute: {budget: 0.4}", "such as 50%"},
        {"recompute: {budget: 0.5}", "such as 50%"},
        {"recompute: {budget: 120%}", "up to 100%"},
        {"recompute: {peak_threshold: -1}", "expected a size"},
    };
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_fails(
            try_load(*state, sw_arena_format(*state, "%s%s", plain_job, cases[i][0]), "", &(sw_job){0}),
            SW_INVALID, "job.yaml:7: ", cases[i][1]);
}

static void the_resolved_job_loads_back(void **state) {
    const char *const cases[] = {
        "",
        "model.builtin={name: mlp, widths: [4, 2]};data.synthetic=on;data.eval={fraction: 0.1, every: "
        "5};loss=mse",
        "model.builtin={name: llama, vocab: 9, length: 4, width: 6, heads: 2, hidden: 5, depth: 1, dropout: "
        "0.1}",
        "optimizer={name: sgd, lr: 0.30000000000000004, momentum: 0.9, clip_norm: 2, schedule: cosine, "
        "min_lr: 1e-5}",
        "data.eval={inputs: {'no': {file: 'a: #é', tensor: '1', scale: 0.5}}, target: {file: b, divide: 3}}",
        "fusion.flags=--enable_pass=5.1 --enable_expand_ops_only=Square,gelu --disable_cluster_ops=Mul "
        "--enable_stitch_fusion=off;recompute.budget=33.3%;parallel.micro_batches=3;train.precision=bf16",
        "model.batch_norm=local;parallel.shares=[1, 0];devices={threads: 2, isa: sse4, use: "
        "[cpu]};train.steps=7",
        "parallel={ranks: [0, idle, 1], cuts: ['12', 12, auto], budgets: [none, 1KiB], host_update: no}",
        "parallel={strategy: pipeline, stages: 3, budgets: none};devices.memory_limit=1GiB",
        "parallel={plan: plan.json, rebalance: false}",
        "data.tokens={file: [a.bin, b.bin], type: uint32};data.length=8;data.eval.tokens=c.txt",
    };
    uint64_t digests[SW_COUNT(cases)];
    for (int i = 0; i < SW_COUNT(cases); i++) {
        sw_job job = load(*state, cases[i]), back;
        const char *text = NULL, *again = NULL;
        assert_ok(sw_job_format(*state, &job, &text));
        save_text("elsewhere.yaml", text);
        assert_ok(sw_job_load(*state, "elsewhere.yaml", NULL, 0, &back));
        assert_ok(sw_job_format(*state, &back, &again));
        assert_string_equal(text, again);
        assert_true(back.optimizer.lr == job.optimizer.lr && back.devices.isa == job.devices.isa);
        digests[i] = digest_of(job);
        assert_true(digests[i] == digest_of(back) && (!i || digests[i] != digests[0]));
    }
    assert_int_equal(digest_of(load(*state, "devices.threads=2;devices.isa=sse4")), digests[0]);
}

static void pins_reach_their_fields(void **state) {
    sw_job job = load(*state, "parallel={ranks: [1, idle], cuts: ['12', 12], budgets: [none, 1KiB], "
                              "shard_optimizer: no, host_tables: yes};devices.memory_limit=2MiB");
    const sw_job_cut *cuts = job.parallel.cuts.items;
    assert_memory_equal(job.parallel.ranks.items, ((int[]){1, SW_IDLE}), 2 * sizeof(int));
    assert_true(!strcmp(cuts[0].name, "12") && !cuts[1].name && cuts[1].source == 12);
    assert_memory_equal(job.parallel.budgets.bytes.items, ((size_t[]){0, 1024}), 2 * sizeof(size_t));
    assert_true(job.parallel.shard_optimizer == SW_FORCED_OFF && job.parallel.host_tables == SW_FORCED_ON);
    assert_true(!job.parallel.host_update && job.parallel.rebalance && job.devices.memory_limit == 2 << 20);
}

static void a_plan_excludes_every_pin(void **state) {
    const char *const pins[] = {
        "strategy=data",    "stages=1",         "ranks=[0]",    "cuts=[3]",
        "shares=[1]",       "micro_batches=1",  "budgets=none", "shard_optimizer=false",
        "host_update=true", "host_tables=false"};
    for (int i = 0; i < SW_COUNT(pins); i++)
        assert_fails(try_load(*state, plain_job,
                              sw_arena_format(*state, "parallel.plan=p;parallel.%s", pins[i]), &(sw_job){0}),
                     SW_INVALID, pins[i], "parallel.plan makes every choice");
}

static void later_checks_cite_the_key(void **state) {
    sw_job job = load(*state, "train.seed=4");
    assert_fails(sw_job_error(&job, "train.batch", "found %d", 8), SW_INVALID,
                 "jobs/job.yaml:6: train.batch: found 8");
    assert_fails(sw_job_error(&job, "train.seed", "odd"), SW_INVALID,
                 "override train.seed=4: train.seed: odd");
    assert_fails(sw_job_error(&job, "optimizer.lr", "odd"), SW_INVALID, "jobs/job.yaml: optimizer.lr: odd");
    assert_string_equal(job.data.target.where, "jobs/job.yaml:4: data.target");
    assert_true(sw_job_gives(&job, "loss.name") && !sw_job_gives(&job, "optimizer"));
}

static bool is_documented(sw_arena *arena, const char *key) {
    static const char *const pages[] = {"job", "data", "learning"};
    for (int i = 0; i < SW_COUNT(pages); i++) {
        sw_bytes page;
        assert_ok(sw_map_file(arena, sw_arena_format(arena, SW_SOURCE_DIR "/docs/%s.md", pages[i]), &page));
        if (memmem(page.data, page.size, key, strlen(key)))
            return true;
    }
    return false;
}

static void the_reference_lists_every_key(void **state) {
    char *rest = sw_arena_string(*state, sw_job_help(*state));
    for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *key = sw_arena_format(*state, "`%.*s`", (int)strcspn(line + 2, " "), line + 2);
        if (!is_documented(*state, key))
            fail_msg("the reference lacks %s", key);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(defaults_are_pytorchs),
        scratch_test(values_reach_their_fields),
        scratch_test(paths_start_where_they_were_written),
        scratch_test(overrides_displace_and_reset),
        scratch_test(bad_overrides_are_refused),
        scratch_test(bad_files_are_refused_at_their_line),
        scratch_test(defaults_that_are_spelled_out_change_nothing),
        scratch_test(fusion_flags_mean_what_the_keys_do),
        scratch_test(bad_fusion_settings_are_refused_at_their_line),
        scratch_test(the_resolved_job_loads_back),
        scratch_test(pins_reach_their_fields),
        scratch_test(a_plan_excludes_every_pin),
        scratch_test(later_checks_cite_the_key),
        scratch_test(the_reference_lists_every_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
