// The Snake activation (Ziyin, Hartwig and Ueda, 2020) as a custom op: y = x + sin^2(a x) / a, for x of
// [rows, channels] and a learned frequency a for each channel.
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static bool takes(const int *ndims, int64_t **shapes, const char **dtypes) {
    return ndims[0] == 2 && ndims[1] == 1 && shapes[1][0] == shapes[0][1] && !strcmp(dtypes[0], "float32");
}

// params: x, a; then y.
int snake(int nparam, void **params, int *ndims, int64_t **shapes, const char **dtypes, void *stream,
          void *extra) {
    (void)stream, (void)extra;
    if (nparam != 3 || !takes(ndims, shapes, dtypes))
        return 1;
    const float *x = params[0], *frequencies = params[1];
    float *y = params[2];
    for (int64_t i = 0, channels = shapes[0][1]; i < shapes[0][0] * channels; i++) {
        float a = frequencies[i % channels], wave = sinf(a * x[i]);
        y[i] = x[i] + wave * wave / a;
    }
    return 0;
}

// params: x, a; y; y's gradient; then x's and a's, which start as zeros.
int snake_gradient(int nparam, void **params, int *ndims, int64_t **shapes, const char **dtypes, void *stream,
                   void *extra) {
    (void)stream, (void)extra;
    if (nparam != 6 || !takes(ndims, shapes, dtypes))
        return 1;
    const float *x = params[0], *frequencies = params[1], *y = params[2], *dy = params[3];
    float *dx = params[4], *da = params[5];
    for (int64_t i = 0, channels = shapes[0][1]; i < shapes[0][0] * channels; i++) {
        float a = frequencies[i % channels], slope = sinf(2 * a * x[i]);
        dx[i] = dy[i] * (1 + slope);
        da[i % channels] += dy[i] * (x[i] * slope - (y[i] - x[i])) / a;
    }
    return 0;
}
