// snake.c for a GPU. The pointers in `params` are the device's, and the work goes to `stream`.
#include <cstdint>

constexpr int threads = 256;

__global__ void forward(const float *x, const float *frequencies, float *y, int64_t size, int64_t channels) {
    int64_t i = int64_t(blockIdx.x) * threads + threadIdx.x;
    if (i >= size)
        return;
    float a = frequencies[i % channels], wave = sinf(a * x[i]);
    y[i] = x[i] + wave * wave / a;
}

// A thread takes a whole channel, so its sum has one order.
__global__ void backward(const float *x, const float *frequencies, const float *y, const float *dy, float *dx,
                         float *da, int64_t size, int64_t channels) {
    int64_t channel = int64_t(blockIdx.x) * threads + threadIdx.x;
    for (int64_t i = channel; channel < channels && i < size; i += channels) {
        float a = frequencies[channel], slope = sinf(2 * a * x[i]);
        dx[i] = dy[i] * (1 + slope);
        da[channel] += dy[i] * (x[i] * slope - (y[i] - x[i])) / a;
    }
}

extern "C" int snake(int, void **params, int *, int64_t **shapes, const char **, void *stream, void *) {
    float **p = reinterpret_cast<float **>(params);
    int64_t channels = shapes[0][1], size = shapes[0][0] * channels;
    forward<<<(size + threads - 1) / threads, threads, 0, cudaStream_t(stream)>>>(p[0], p[1], p[2], size,
                                                                                 channels);
    return cudaGetLastError();
}

extern "C" int snake_gradient(int, void **params, int *, int64_t **shapes, const char **, void *stream,
                              void *) {
    float **p = reinterpret_cast<float **>(params);
    int64_t channels = shapes[0][1], size = shapes[0][0] * channels;
    backward<<<(channels + threads - 1) / threads, threads, 0, cudaStream_t(stream)>>>(p[0], p[1], p[2], p[3],
                                                                                      p[4], p[5], size, channels);
    return cudaGetLastError();
}
