// ranks: 1 3
// What a session computes.
#include "base/numbers.h"
#include "tests/support/sessions.h"

#include <math.h>
#include <string.h>

// On one rank, the plans that need more are one rank's.
static const char *plan_for(const char *several) {
    return test_ranks > 1 ? several : "parallel.micro_batches=2";
}

static void the_result_is_pytorchs(void **state) {
    expect_pytorch_result(*state, "mlp", "");
    expect_pytorch_result(*state, "resnet", "parallel.strategy=data");
    expect_pytorch_result(*state, "gpt", plan_for("parallel.ranks=[0,1,1] parallel.micro_batches=2"));
    expect_pytorch_result(*state, "surrogate", plan_for("parallel.ranks=[idle,0,0] train.batch=null"));
}

static void any_plan_and_batch_give_a_lone_ranks_result(void **state) {
    expect_lone_result(*state, "mlp", plan_for("parallel.shares=[1,0,2] parallel.micro_batches=2"));
    expect_lone_result(*state, "mlp", plan_for("parallel.ranks=[0,1,2] parallel.micro_batches=3"));
    expect_lone_result(*state, "surrogate", plan_for("parallel.ranks=[idle,idle,0]"));
}

static void state_carries_over_to_another_plan(void **state) {
    expect_state_to_carry_over(*state, "mlp", "parallel.strategy=data parallel.shard_optimizer=true",
                               plan_for("parallel.ranks=[idle,0,1]"));
}

static void a_checkpoint_is_never_lost_or_mistaken(void **state) {
    parity_case c = open_case(*state, "surrogate");
    sw_session *session = open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data"),
               *other = open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data optimizer.lr=0.5");
    assert_refused(sw_session_save_checkpoint(session, "kept"), SW_ERROR_INVALID, "no step has been taken");
    assert_refused(sw_session_load_checkpoint(session, "kept"), SW_ERROR_INVALID, "kept has no checkpoint");
    take_case_step(&c, session, 0);
    take_case_step(&c, other, 0);
    assert_succeeds(sw_session_save_checkpoint(session, "kept"));
    assert_succeeds(sw_session_save_checkpoint(session, "./kept"));
    assert_refused(sw_session_save_checkpoint(other, "kept"), SW_ERROR_INVALID,
                   "another checkpoint, of step 1");
    assert_refused(sw_session_load_checkpoint(other, "kept"), SW_ERROR_INVALID, "optimizer.lr is 0.5");
    assert_succeeds(sw_session_save_weights(other, "other.safetensors"));
    assert_succeeds(sw_session_load_weights(session, "other.safetensors"));
    assert_refused(sw_session_save_checkpoint(session, "kept"), SW_ERROR_INVALID, "another checkpoint");
}

// The mean of (prediction - target)^2 over the case's first rows.
static double error_by_hand(const parity_case *c, sw_session *session) {
    enum { ROWS = 9, WIDTH = 2 };
    double values[ROWS * WIDTH], sum = 0;
    sw_samples x = rows_of(&c->x, 0, ROWS);
    assert_succeeds(sw_session_predict(session, &x, 1,
                                       &(sw_predictions){values, SW_FLOAT64, 2, .shape = {ROWS, WIDTH}}, 1));
    for (int i = 0; i < SW_COUNT(values); i++)
        sum += pow(values[i] - sw_tensor_real(&c->target, i), 2);
    return sum / SW_COUNT(values);
}

static void predictions_give_the_loss_and_the_saved_model_gives_them(void **state) {
    parity_case c = open_case(*state, "surrogate");
    sw_session *session = open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data");
    assert_succeeds(sw_session_save_onnx(session, "start.onnx"));
    double before = error_by_hand(&c, session), loss = 0, metric = 0;
    take_case_step(&c, session, 0);
    double after = error_by_hand(&c, session);
    sw_samples x = own_rows(&c.x, 0, 9, 0), target = own_rows(&c.target, 0, 9, 0);
    assert_succeeds(sw_session_evaluate(session, &x, 1, &target, &loss, &metric));
    assert_true(fabs(after - before) > 1e-4 && fabs(loss - after) < 1e-6 &&
                fabs(metric * metric - after) < 1e-6);
    assert_succeeds(sw_session_save_onnx(session, "trained.onnx"));
    assert_true(error_by_hand(&c, open_session(&c, MPI_COMM_WORLD, "model.file=start.onnx")) == before);
    assert_true(error_by_hand(&c, open_session(&c, MPI_COMM_WORLD, "model.file=trained.onnx")) == after);
}

static void a_checkpoint_needs_the_frozen_weights_that_were_loaded(void **state) {
    const char *frozen = "parallel.strategy=data model.frozen=[0.weight]";
    parity_case c = open_case(*state, "surrogate");
    sw_session *pretrainer = open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data"),
               *saver = open_session(&c, MPI_COMM_WORLD, frozen),
               *loader = open_session(&c, MPI_COMM_WORLD, frozen);
    assert_succeeds(sw_session_save_weights(pretrainer, "own.safetensors"));
    take_case_step(&c, pretrainer, 0);
    assert_succeeds(sw_session_save_weights(pretrainer, "pretrained.safetensors"));
    take_case_step(&c, saver, 0);
    assert_succeeds(sw_session_save_checkpoint(saver, "plain"));
    assert_succeeds(sw_session_load_weights(saver, "pretrained.safetensors"));
    assert_succeeds(sw_session_save_checkpoint(saver, "tuned"));

    assert_refused(sw_session_load_checkpoint(loader, "tuned"), SW_ERROR_INVALID, "'0.weight'",
                   "load_weights");
    assert_succeeds(sw_session_load_weights(loader, "pretrained.safetensors"));
    assert_succeeds(sw_session_load_checkpoint(loader, "tuned"));
    assert_true(take_case_step(&c, loader, 1) == take_case_step(&c, saver, 1));
    assert_refused(sw_session_load_checkpoint(loader, "plain"), SW_ERROR_INVALID, "the model's own");
    assert_succeeds(sw_session_load_weights(loader, "own.safetensors"));
    assert_succeeds(sw_session_load_checkpoint(loader, "plain"));
}

static void doubles_convert(void **state) {
    parity_case c = open_case(*state, "mlp"), wide = c;
    assert_ok(sw_tensor_create(*state, (sw_type){SW_F64, c.x.type.shape}, &wide.x));
    assert_ok(sw_tensor_create(*state, (sw_type){SW_F64, c.target.type.shape}, &wide.target));
    sw_convert(wide.x.data, SW_F64, c.x.data, SW_F32, sw_shape_size(&c.x.type.shape));
    sw_convert(wide.target.data, SW_F64, c.target.data, SW_I64, sw_shape_size(&c.target.type.shape));
    sw_session *plain = open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data"),
               *mixed = open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data");
    for (int step = 0; step < 3; step++)
        assert_true(fabs(take_case_step(step == 1 ? &c : &wide, mixed, step) -
                         take_case_step(&c, plain, step)) < 1e-6);
}

// Rank 1 trains alone, and the others together in reversed order.
static void sub_communicators_train_apart(void **state) {
    parity_case c = open_case(*state, "mlp");
    MPI_Comm part = MPI_COMM_NULL;
    int rank = 0, ranks = 0;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, -test_rank, &part);
    MPI_Comm_rank(part, &rank);
    MPI_Comm_size(part, &ranks);
    sw_session *session = open_session(&c, part, "parallel.strategy=data");
    MPI_Comm_free(&part);
    int64_t first = sw_part_start(7, ranks, rank), count = sw_part_start(7, ranks, rank + 1) - first;
    sw_samples x = rows_of(&c.x, first, count), target = rows_of(&c.target, first, count);
    double loss = 0;
    assert_succeeds(sw_session_train(session, &x, 1, &target, &loss));
    assert_true(fabs(loss - take_case_step(&c, open_session(&c, MPI_COMM_WORLD, "parallel.strategy=data"),
                                           0)) < 1e-5);
}

// More sizes than a session keeps programs for, twice over, with no job file. A rate of 0 keeps the losses.
static void forms_are_made_again(void **state) {
    enum { SIZES = 10 };
    parity_case c = open_case(*state, "surrogate");
    c.job = NULL;
    sw_session *session =
        open_session(&c, MPI_COMM_WORLD,
                     "model.builtin.name=mlp model.builtin.widths=[4,2] loss=mse optimizer.lr=0 "
                     "parallel.strategy=data");
    double losses[2 * SIZES];
    for (int i = 0; i < 2 * SIZES; i++) {
        sw_samples x = own_rows(&c.x, 0, 3 + i % SIZES, i), target = own_rows(&c.target, 0, 3 + i % SIZES, i);
        bool has_none = !x.shape[0];
        assert_succeeds(sw_session_train(session, has_none ? NULL : &x, !has_none, has_none ? NULL : &target,
                                         &losses[i]));
        assert_true(i < SIZES ? !i || losses[i] != losses[i - 1] : losses[i] == losses[i - SIZES]);
    }
}

static void the_cosine_stays_at_its_end(void **state) {
    parity_case c = open_case(*state, "surrogate");
    sw_session *session =
        open_session(&c, MPI_COMM_WORLD, "optimizer.schedule=cosine train.steps=2 parallel.strategy=data");
    double losses[5];
    for (int i = 0; i < SW_COUNT(losses); i++)
        losses[i] = take_case_step(&c, session, 0);
    assert_true(losses[2] < losses[1] && losses[4] == losses[2]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(the_result_is_pytorchs),
        arena_test(any_plan_and_batch_give_a_lone_ranks_result),
        arena_test(state_carries_over_to_another_plan),
        arena_test(a_checkpoint_is_never_lost_or_mistaken),
        arena_test(predictions_give_the_loss_and_the_saved_model_gives_them),
        arena_test(a_checkpoint_needs_the_frozen_weights_that_were_loaded),
        arena_test(doubles_convert),
        arena_test(sub_communicators_train_apart),
        arena_test(forms_are_made_again),
        arena_test(the_cosine_stays_at_its_end),
    };
    return run_session_tests(tests, SW_COUNT(tests));
}
