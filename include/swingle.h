// Swingle's C API: an MPI program trains a model on samples in its own memory, predicts with it and saves it.
// The manual is api.md, among the installed documents. The header serves C99 and C++.
//
// A function marked collective is called by every rank of the session's communicator, in the same order and
// from a thread that may call MPI. It gives every rank the same result and message, but for SW_ERROR_FATAL.
// No function keeps a pointer that it is given.
#ifndef SWINGLE_H
#define SWINGLE_H

// Otherwise a C++ program would have to link MPI's old C++ bindings too.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Of this header.
#define SW_VERSION_MAJOR 0
#define SW_VERSION_MINOR 1
#define SW_VERSION_PATCH 0

// Of the library, such as "0.1.0".
const char *sw_version(void);

// Later versions may add failures, so compare with SW_SUCCESS.
typedef enum {
    SW_SUCCESS = 0,
    SW_ERROR_FAILED = 1,     // such as a full disk; the session goes on
    SW_ERROR_INVALID = 2,    // a bad argument, job, model or sample; nothing has changed
    SW_ERROR_NOT_FINITE = 3, // a step met a NaN or an infinity; nothing has changed
    // A device, MPI or a custom op failed in the middle of a step. Other ranks may be waiting for this one,
    // so print the message and call MPI_Abort. The session takes no call but sw_session_destroy.
    SW_ERROR_FATAL = 4
} sw_result;

// The message of this thread's latest failure, which lasts until its next. Never NULL.
const char *sw_last_error(void);

typedef enum { SW_FLOAT32 = 1, SW_FLOAT64 = 2, SW_INT32 = 3, SW_INT64 = 4, SW_UINT8 = 5 } sw_element_type;

enum { SW_MAX_AXES = 8 };

// A dense row-major array, whose first axis counts this rank's samples. Its elements are converted to the
// type that the model takes.
typedef struct {
    const void *data; // may be NULL if there are no samples
    sw_element_type type;
    int axes;
    int64_t shape[SW_MAX_AXES];
    const char *name; // of the model's input; NULL for the input at this array's position
} sw_samples;

// The same for one of the model's outputs, which Swingle writes.
typedef struct {
    void *data;
    sw_element_type type;
    int axes;
    int64_t shape[SW_MAX_AXES];
    const char *name;
} sw_predictions;

// A model, its optimizer, and the ranks that train it.
typedef struct sw_session sw_session;

// Collective over `comm`, which it duplicates. The job file, which may be NULL, and its overrides, each
// "KEY=VALUE", are those of `swingle train`, and need no data section. After a failure *session is NULL.
sw_result sw_session_create(MPI_Comm comm, const char *job_file, const char *const *overrides,
                            int override_count, sw_session **session);

// The same for a Fortran program's communicator.
sw_result sw_session_create_fortran(MPI_Fint comm, const char *job_file, const char *const *overrides,
                                    int override_count, sw_session **session);

// Collective, before MPI_Finalize. Accepts NULL.
void sw_session_destroy(sw_session *session);

// Collective. One step of the optimizer, on the batch that the ranks' samples make in rank order. `inputs`
// has an array for each of the model's inputs, and `target` is NULL if the model computes its own loss. A
// rank with no samples may pass no arrays. `loss`, unless it is NULL, receives the batch's loss before the
// update.
sw_result sw_session_train(sw_session *session, const sw_samples *inputs, int input_count,
                           const sw_samples *target, double *loss);

// Collective. The loss on such a batch, and the accuracy or the root-mean-square error; either may be NULL.
// Dropout is off, batch norm uses its running statistics, and nothing changes.
sw_result sw_session_evaluate(sw_session *session, const sw_samples *inputs, int input_count,
                              const sw_samples *target, double *loss, double *metric);

// Collective. Runs the model as sw_session_evaluate does, on this rank's samples, and fills those of its
// outputs that are asked for.
sw_result sw_session_predict(sw_session *session, const sw_samples *inputs, int input_count,
                             const sw_predictions *outputs, int output_count);

// Collective. Rank 0 writes the weights as safetensors, or the model with them as ONNX.
sw_result sw_session_save_weights(sw_session *session, const char *file);
sw_result sw_session_save_onnx(sw_session *session, const char *file);

// Collective. Replaces the weights that a safetensors file has, by name. The optimizer's state stays.
sw_result sw_session_load_weights(sw_session *session, const char *file);

// Collective. The weights, the optimizer's state and the count of steps, in a folder that all ranks reach. A
// session with any number of ranks can load them, and goes on as the first would have.
sw_result sw_session_save_checkpoint(sw_session *session, const char *folder);
sw_result sw_session_load_checkpoint(sw_session *session, const char *folder);

// The steps taken so far.
int64_t sw_session_steps(const sw_session *session);

// What `swingle train` would have printed as notes, a line each, such as that a GPU is not usable. It lasts
// until the session's next collective call, and rank 0 has them all. Never NULL.
const char *sw_session_notes(const sw_session *session);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
