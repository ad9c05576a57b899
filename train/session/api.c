// The functions of include/swingle.h. Each lends the calling thread to the library and gives it back as it
// was, and turns a status into a result and a message.
#include "base/printable.h"
#include "comm/join.h"
#include "devices/cuda/driver.h"
#include "train/session/session.h"

#include <fenv.h>
#include <locale.h>
#include <stdio.h>

static _Thread_local char last_error[8192];

// What the caller's thread had.
typedef struct {
    const char *function;
    sw_session *session;
    fenv_t arithmetic;
    locale_t locale;
    bool has_gpu;
    sw_cu_context gpu_context;
} loan;

static void borrow_thread(loan *call, const char *function, sw_session *session) {
    bool has_gpu = session && session->survey.usable.count;
    *call = (loan){function, session, .has_gpu = has_gpu};
    fegetenv(&call->arithmetic);
    fesetenv(FE_DFL_ENV);
    call->locale = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    if (has_gpu && !sw_driver.cuCtxGetCurrent(&call->gpu_context) && session->gpu_context)
        (void)sw_driver.cuCtxSetCurrent(session->gpu_context);
}

static void return_thread(const loan *call) {
    sw_cu_context own = NULL;
    if (call->has_gpu && !sw_driver.cuCtxGetCurrent(&own) && own != call->gpu_context)
        (void)sw_driver.cuCtxSetCurrent(call->gpu_context);
    if (call->session)
        call->session->gpu_context = own;
    locale_t plain = uselocale(call->locale);
    if (plain != call->locale)
        freelocale(plain);
    fesetenv(&call->arithmetic);
}

static sw_status begin(loan *call, const char *function, sw_session *session) {
    borrow_thread(call, function, session);
    if (!session)
        return sw_error(SW_INVALID, "the session is NULL; check the result of sw_session_create");
    if (session->special == SW_ERROR_FATAL)
        return sw_error(SW_FAILED, "the session has failed in the middle of a step; destroy it");
    session->special = SW_SUCCESS;
    return sw_mpi_is_running() ? SW_OK : sw_error(SW_INVALID, "MPI has ended; call this before MPI_Finalize");
}

// Takes `status`.
static sw_result end(const loan *call, sw_status status) {
    sw_result result = SW_SUCCESS;
    if (status) {
        sw_arena *arena = sw_arena_create();
        (void)snprintf(last_error, sizeof last_error, "%s: %s", call->function,
                       sw_printable(arena, sw_status_message(status)));
        sw_arena_destroy(arena);
        result = call->session && call->session->special ? call->session->special
                 : sw_status_code(status) == SW_INVALID  ? SW_ERROR_INVALID
                                                         : SW_ERROR_FAILED;
    }
    sw_status_free(status);
    return_thread(call);
    return result;
}

const char *sw_version(void) {
    return SW_VERSION;
}

const char *sw_last_error(void) {
    return last_error;
}

static sw_status create(MPI_Comm comm, const char *job_file, const char *const *overrides, int override_count,
                        sw_session **result) {
    sw_group *world = NULL;
    SW_TRY(sw_group_join(comm, &world));
    sw_arena *arena = sw_arena_create();
    sw_session *session = SW_NEW(arena, sw_session, 1);
    session->arena = arena;
    session->world = world;
    sw_status status = sw_agree(
        world,
        result ? SW_OK : sw_error(SW_INVALID, "the last argument is NULL, expected a session's address"));
    status = status ? status : sw_session_open(session, job_file, overrides, override_count);
    if (status || !result)
        sw_session_close(session);
    else
        *result = session;
    return status;
}

sw_result sw_session_create(MPI_Comm comm, const char *job_file, const char *const *overrides,
                            int override_count, sw_session **session) {
    loan call;
    borrow_thread(&call, __func__, NULL);
    if (session)
        *session = NULL;
    return end(&call, create(comm, job_file, overrides, override_count, session));
}

sw_result sw_session_create_fortran(MPI_Fint comm, const char *job_file, const char *const *overrides,
                                    int override_count, sw_session **session) {
    return sw_session_create(sw_comm_from_fortran(comm), job_file, overrides, override_count, session);
}

// After MPI_Finalize, as in a static object's destructor, nothing can be freed.
void sw_session_destroy(sw_session *session) {
    if (!session || !sw_mpi_is_running())
        return;
    loan call;
    borrow_thread(&call, __func__, session);
    sw_session_close(session);
    call.session = NULL;
    return_thread(&call);
}

sw_result sw_session_train(sw_session *session, const sw_samples *inputs, int input_count,
                           const sw_samples *target, double *loss) {
    loan call;
    double value = 0;
    sw_status status = begin(&call, __func__, session);
    status = status ? status : sw_session_take_step(session, (sw_offer){inputs, input_count, target}, &value);
    if (!status && loss)
        *loss = value;
    return end(&call, status);
}

sw_result sw_session_evaluate(sw_session *session, const sw_samples *inputs, int input_count,
                              const sw_samples *target, double *loss, double *metric) {
    loan call;
    sw_evaluation found = {0};
    sw_status status = begin(&call, __func__, session);
    status = status ? status
                    : sw_session_take_evaluation(session, (sw_offer){inputs, input_count, target}, &found);
    if (!status && loss)
        *loss = found.loss;
    if (!status && metric)
        *metric = found.value;
    return end(&call, status);
}

sw_result sw_session_predict(sw_session *session, const sw_samples *inputs, int input_count,
                             const sw_predictions *outputs, int output_count) {
    loan call;
    sw_status status = begin(&call, __func__, session);
    return end(&call, status ? status
                             : sw_session_run(session, (sw_offer){inputs, input_count, NULL}, outputs,
                                              output_count));
}

static sw_result use_path(const char *function, sw_session *session, const char *path,
                          sw_status (*use)(sw_session *session, const char *path)) {
    loan call;
    sw_status status = begin(&call, function, session);
    if (!status)
        status =
            sw_agree(session->world, path && path[0] ? SW_OK : sw_error(SW_INVALID, "the path is empty"));
    return end(&call, status ? status : use(session, path));
}

sw_result sw_session_save_weights(sw_session *session, const char *file) {
    return use_path(__func__, session, file, sw_session_write_weights);
}

sw_result sw_session_save_onnx(sw_session *session, const char *file) {
    return use_path(__func__, session, file, sw_session_write_onnx);
}

sw_result sw_session_load_weights(sw_session *session, const char *file) {
    return use_path(__func__, session, file, sw_session_read_weights);
}

sw_result sw_session_save_checkpoint(sw_session *session, const char *folder) {
    return use_path(__func__, session, folder, sw_session_write_checkpoint);
}

sw_result sw_session_load_checkpoint(sw_session *session, const char *folder) {
    return use_path(__func__, session, folder, sw_session_read_checkpoint);
}

int64_t sw_session_steps(const sw_session *session) {
    return session ? session->steps : 0;
}

const char *sw_session_notes(const sw_session *session) {
    return session ? session->notes.chars : "";
}
