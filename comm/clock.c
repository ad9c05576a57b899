// No rank leaves a collective before every other has entered it. So each round bounds the offset from both
// sides, and the quickest rounds bound it best.
#include "comm/clock.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 8 };

sw_status sw_clock_offset(const sw_group *group, double (*now)(void), double *offset) {
    double own[ROUNDS + 1] = {now()}, first[ROUNDS + 1]; // round i lies between times i and i + 1
    for (int i = 0; i < ROUNDS; i++) {
        SW_TRY(sw_all_max_f64(group, &(double){0}, 1));
        own[i + 1] = now();
    }
    memcpy(first, own, sizeof own);
    SW_TRY(sw_group_broadcast(group, 0, first, sizeof first));
    double least = -INFINITY, most = INFINITY;
    for (int i = 0; i < ROUNDS; i++) {
        least = fmax(least, first[i] - own[i + 1]);
        most = fmin(most, first[i + 1] - own[i]);
    }
    *offset = least <= 0 && most >= 0 ? 0 : (least + most) / 2;
    return SW_OK;
}
