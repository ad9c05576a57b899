// Runs configs/fashion_mnist.yaml through the library, as a C++ program would, and prints its test accuracy.
//
//     main_job JOB
#include <swingle.h>

#include <cstdio>
#include <random>
#include <string>
#include <vector>
#include <zlib.h>

#ifdef SW_VERSION
#error "Swingle's own definitions have reached this project"
#endif

namespace {

constexpr int pixels = 28 * 28, steps = 4000, batch = 256;
using bytes = std::vector<unsigned char>;

void require(bool holds, const char *otherwise) {
    if (holds)
        return;
    std::fprintf(stderr, "main_job: %s\n", otherwise);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

void check(sw_result result) {
    require(result == SW_SUCCESS, sw_last_error());
}

bytes read_idx(const std::string &name, int header_bytes, int size) {
    bytes values(size);
    gzFile file = gzopen(("/usr/share/datasets/fashion-mnist/" + name + "-ubyte.gz").c_str(), "rb");
    require(file && gzseek(file, header_bytes, SEEK_SET) > 0 && gzread(file, values.data(), size) == size,
            "cannot read dataset-fashion-mnist");
    gzclose(file);
    return values;
}

struct data_set {
    bytes images, labels;
    data_set(const std::string &name, int count)
        : images(read_idx(name + "-images-idx3", 16, count * pixels)),
          labels(read_idx(name + "-labels-idx1", 8, count)) {
    }
};

struct share {
    std::vector<float> images;
    bytes labels;
    void add(const data_set &set, size_t sample) {
        for (size_t i = sample * pixels; i < (sample + 1) * pixels; i++)
            images.push_back(set.images[i] / 255.0F);
        labels.push_back(set.labels[sample]);
    }
    sw_samples input() const {
        return {images.data(), SW_FLOAT32, 2, {int64_t(labels.size()), pixels}, "x"};
    }
    sw_samples target() const {
        return {labels.data(), SW_UINT8, 1, {int64_t(labels.size())}, nullptr};
    }
};

} // namespace

int main(int argc, char **argv) {
    int threading = 0, rank = 0, ranks = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    sw_session *session = nullptr;
    check(sw_session_create(MPI_COMM_WORLD, argv[1], nullptr, 0, &session));

    const data_set training("train", 60000), test("t10k", 10000);
    std::mt19937 random(rank);
    for (int step = 0; step < steps; step++) {
        share own;
        for (int i = rank; i < batch; i += ranks)
            own.add(training, random() % training.labels.size());
        sw_samples input = own.input(), target = own.target();
        check(sw_session_train(session, &input, 1, &target, nullptr));
    }

    share own;
    for (size_t i = rank; i < test.labels.size(); i += ranks)
        own.add(test, i);
    sw_samples input = own.input(), target = own.target();
    double accuracy = 0;
    check(sw_session_evaluate(session, &input, 1, &target, nullptr, &accuracy));
    if (rank == 0)
        std::printf("%.4f\n", accuracy);
    sw_session_destroy(session);
    MPI_Finalize();
}
