// The result of anything that can fail: NULL on success, else a code and a message that gathers
// context on its way up. Whoever receives a status owns it, and returns or frees it.
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define SW_PRINTF(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))
#define SW_NODISCARD __attribute__((warn_unused_result))

// The values are the program's exit statuses.
typedef enum {
    SW_FAILED = 1,   // went wrong while running
    SW_INVALID = 2,  // a bad command, job, model or data
    SW_STOPPED = 75, // on request, with a checkpoint written
} sw_code;

typedef struct sw_failure *sw_status;
#define SW_OK ((sw_status)NULL)

// Messages start in lower case, have no final full stop, and say what was found, what was expected
// and the remedy.
SW_NODISCARD __attribute__((returns_nonnull)) sw_status sw_error(sw_code code, const char *format, ...)
    SW_PRINTF(2, 3);
SW_NODISCARD __attribute__((returns_nonnull)) sw_status sw_verror(sw_code code, const char *format,
                                                                  va_list arguments) SW_PRINTF(2, 0);

// Puts "context: " before the message. Passes SW_OK through.
SW_NODISCARD sw_status sw_context(sw_status status, const char *format, ...) SW_PRINTF(2, 3);

// Returns the first failure of the two and frees the other.
SW_NODISCARD sw_status sw_first_failure(sw_status first, sw_status second);

sw_code sw_status_code(sw_status status);
const char *sw_status_message(sw_status status);
void sw_status_free(sw_status status);

#define SW_TRY(call)                                                                                         \
    do {                                                                                                     \
        sw_status sw_try_status = (call);                                                                    \
        if (sw_try_status)                                                                                   \
            return sw_try_status;                                                                            \
    } while (0)
