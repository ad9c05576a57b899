// The library of custom_op_test.py. Its ops take h of [rows, columns].
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define OP(name)                                                                                             \
    int name(int nparam, void **params, int *ndims, int64_t **shapes, const char **dtypes, void *stream,     \
             void *extra)
#define SIZE ((void)ndims, (void)dtypes, (void)stream, (void)extra, shapes[0][0] * shapes[0][1])

// (h, alpha, mode) -> tanh(alpha h)
OP(squash) {
    if (nparam != 4 || ndims[1] != 0 || strcmp(dtypes[2], "uint8") != 0 || strcmp(params[2], "soft") != 0)
        return 1;
    for (int64_t i = 0; i < SIZE; i++)
        ((float *)params[3])[i] = tanhf(*(float *)params[1] * ((float *)params[0])[i]);
    return 0;
}

OP(squash_gradient) {
    const float *y = params[3], *dy = params[4];
    for (int64_t i = 0; i < SIZE; i++)
        ((float *)params[5])[i] = dy[i] * *(float *)params[1] * (1 - y[i] * y[i]);
    return nparam != 6;
}

// h -> (h * h, the sums of its rows)
OP(pair) {
    const float *h = params[0];
    for (int64_t i = 0; i < SIZE; i++) {
        ((float *)params[1])[i] = h[i] * h[i];
        ((float *)params[2])[i / shapes[0][1]] += h[i];
    }
    return nparam != 3 || shapes[2][0] != shapes[0][0] || shapes[2][1] != 1;
}

OP(pair_gradient) {
    const float *h = params[0], *of_squares = params[3], *of_sums = params[4];
    for (int64_t i = 0; i < SIZE; i++)
        ((float *)params[5])[i] = 2 * h[i] * of_squares[i] + of_sums[i / shapes[0][1]];
    return nparam != 6;
}

// The last parameter is the one before it with its rows reversed, so this is its own gradient.
OP(flip) {
    for (int64_t i = 0, rows = shapes[0][0], columns = shapes[0][1]; i < SIZE; i++)
        ((float *)params[nparam - 1])[i] =
            ((float *)params[nparam - 2])[(rows - 1 - i / columns) * columns + i % columns];
    return 0;
}

// h -> the int64 position of each row's largest
OP(top) {
    const float *h = params[0];
    int64_t *best = params[1], columns = shapes[0][1];
    for (int64_t i = 0; i < SIZE; i++)
        if (h[i] > h[i - i % columns + best[i / columns]])
            best[i / columns] = i % columns;
    return nparam != 2 || strcmp(dtypes[1], "int64") != 0;
}

// A copy that refuses zeros, which is all that a rehearsal has.
OP(picky) {
    memcpy(params[nparam - 1], params[nparam - 2], (size_t)SIZE * sizeof(float));
    return *(float *)params[0] == 0 ? 3 : 0;
}

OP(short_batches_fail) {
    return shapes[0][0] < 7 ? 42 : flip(nparam, params, ndims, shapes, dtypes, stream, extra);
}

// A copy by the driver, which takes only the device's pointers.
OP(copy_on_gpu) {
    int (*find)(const char *, void *, int, uint64_t, unsigned *) = NULL;
    int (*copy)(void *, void *, size_t, void *) = NULL;
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuGetProcAddress_v2");
    memcpy(&find, &symbol, sizeof symbol);
    if (!stream || find("cuMemcpyDtoDAsync", &copy, 12010, 0, NULL))
        return 1;
    return copy(params[nparam - 1], params[nparam - 2], (size_t)SIZE * sizeof(float), stream);
}
