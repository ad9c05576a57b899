// Cards, and their primary contexts.
#include "tests/stand_in/driver_state.h"

#include <stdio.h>
#include <string.h>

enum { MOST_THREADS = 1, WARP_SIZE = 10, MULTIPROCESSORS = 16, MOST_SHARED_BYTES_BY_CHOICE = 97 };

_Thread_local sw_cu_context si_current;

static struct CUctx_st contexts[SI_MOST_CARDS];
static bool initialized;

sw_cu_result cuInit(unsigned flags) {
    SI_CALL();
    SI_REQUIRE(!flags, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (!initialized)
        SI_TRY(si_read_settings());
    initialized = true;
    return CUDA_SUCCESS;
}

static sw_cu_result check_initialized(void) {
    SI_REQUIRE(initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    return CUDA_SUCCESS;
}

static sw_cu_result check_device(int device) {
    SI_TRY(check_initialized());
    SI_REQUIRE(device >= 0 && device < si_settings.card_count, CUDA_ERROR_INVALID_DEVICE,
               "there is no device %d", device);
    return CUDA_SUCCESS;
}

sw_cu_result si_check_context(void) {
    SI_TRY(check_initialized());
    SI_REQUIRE(si_current, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    SI_REQUIRE(si_current->retained, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context was released");
    return si_current->fault;
}

sw_cu_result si_check_owner(const si_object *object) {
    SI_TRY(si_check_context());
    SI_REQUIRE(object, CUDA_ERROR_INVALID_HANDLE, "a handle is destroyed, or was never made");
    SI_REQUIRE(object->context == si_current, CUDA_ERROR_INVALID_HANDLE, "a handle is another context's");
    return CUDA_SUCCESS;
}

int si_capability(void) {
    return si_current ? si_current->card->capability : 0;
}

size_t si_most_shared_bytes(const si_card *card) {
    int capability = card->capability;
    if (capability >= 90 && capability < 120)
        return 227 << 10;
    if (capability == 80 || capability == 87)
        return 163 << 10;
    return capability > 80 ? 99 << 10 : 64 << 10;
}

sw_cu_result cuDeviceGetCount(int *count) {
    SI_CALL();
    SI_TRY(check_initialized());
    *count = si_settings.card_count;
    return CUDA_SUCCESS;
}

sw_cu_result cuDeviceGet(int *device, int ordinal) {
    SI_CALL();
    SI_TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

sw_cu_result cuDeviceGetName(char *name, int length, int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    SI_REQUIRE(length > 0, CUDA_ERROR_INVALID_VALUE, "no room for the name");
    (void)snprintf(name, (size_t)length, "Stand-in sm_%d", si_settings.cards[device].capability);
    return CUDA_SUCCESS;
}

static int attribute_of(const si_card *card, unsigned attribute) {
    switch (attribute) {
    case MOST_THREADS:
        return 1024;
    case WARP_SIZE:
        return 32;
    case MULTIPROCESSORS:
        return 108;
    case MOST_SHARED_BYTES_BY_CHOICE:
        return (int)si_most_shared_bytes(card);
    case SW_CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        return 0;
    case SW_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return card->capability / 10;
    case SW_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return card->capability % 10;
    default:
        return -1;
    }
}

sw_cu_result cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    *value = attribute_of(&si_settings.cards[device], attribute);
    SI_REQUIRE(*value >= 0, CUDA_ERROR_INVALID_VALUE, "attribute %u is not modelled", attribute);
    return CUDA_SUCCESS;
}

sw_cu_result cuDeviceGetPCIBusId(char *address, int length, int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    SI_REQUIRE(length >= 13, CUDA_ERROR_INVALID_VALUE, "an address takes 13 characters");
    (void)snprintf(address, (size_t)length, "%s", si_settings.cards[device].pci);
    return CUDA_SUCCESS;
}

sw_cu_result cuDeviceGetUuid(struct CUuuid_st *uuid, int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    memcpy(uuid, si_settings.cards[device].uuid, sizeof si_settings.cards[device].uuid);
    return CUDA_SUCCESS;
}

sw_cu_result cuDeviceTotalMem(size_t *bytes, int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    *bytes = si_settings.memory_bytes;
    return CUDA_SUCCESS;
}

sw_cu_result cuDevicePrimaryCtxRetain(sw_cu_context *context, int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    *context = &contexts[device];
    if (!contexts[device].retained)
        contexts[device] =
            (struct CUctx_st){.card = &si_settings.cards[device], .legacy.object.context = *context};
    contexts[device].retained++;
    si_counts.objects_alive++;
    return CUDA_SUCCESS;
}

sw_cu_result cuDevicePrimaryCtxRelease(int device) {
    SI_CALL();
    SI_TRY(check_device(device));
    sw_cu_context context = &contexts[device];
    SI_REQUIRE(context->retained, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    si_counts.objects_alive--;
    if (--context->retained)
        return CUDA_SUCCESS;
    si_complete_context(context);
    si_hold(&context->legacy.tail, NULL);
    si_discard_objects(context);
    return CUDA_SUCCESS;
}

sw_cu_result cuCtxGetCurrent(sw_cu_context *context) {
    SI_CALL();
    SI_TRY(check_initialized());
    *context = si_current;
    return CUDA_SUCCESS;
}

sw_cu_result cuCtxSetCurrent(sw_cu_context context) {
    SI_CALL();
    SI_TRY(check_initialized());
    bool known = !context;
    for (int i = 0; i < si_settings.card_count; i++)
        known |= context == &contexts[i] && contexts[i].card;
    SI_REQUIRE(known, CUDA_ERROR_INVALID_CONTEXT, "that is no context");
    si_current = context;
    return CUDA_SUCCESS;
}

sw_cu_result cuCtxSynchronize(void) {
    SI_CALL();
    SI_TRY(si_check_context());
    SI_REQUIRE(!si_spoil_captures_in(si_current, false), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
               "a stream of the context is capturing");
    si_complete_context(si_current);
    return si_current->fault;
}
