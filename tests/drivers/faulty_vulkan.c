/* A stand-in libvulkan.so.1. It forwards to the real loader, and from the Nth call of one kind on reports an error that
   the Vulkan specification allows a driver to report. The environment gives the kind and N:

   FAULT=wait      a wait gives VK_ERROR_DEVICE_LOST, as after a driver reset during a kernel, and so does all after it
   FAULT=submit    a submission does
   FAULT=hang      no submission ever finishes: a wait times out, or aborts the process if it has no timeout
   FAULT=oom       allocations give VK_ERROR_OUT_OF_DEVICE_MEMORY
   FAULT=pipeline  pipelines fail
   FAULT=skip      kernels silently do not run
   FAULT_CALL=N

   Build: cc -shared -fPIC -DLOADER='"path of the real libvulkan.so.1"' -o libvulkan.so.1 faulty_vulkan.c -ldl */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, TIMEOUT = 2, OUT_OF_DEVICE_MEMORY = -2, DEVICE_LOST = -4, UNKNOWN = -13 };

typedef void *(*GetFunction)(void *, const char *);
typedef int (*Function)(void *, void *, void *, void *, void *, void *);
#define PARAMETERS void *a, void *b, void *c, void *d, void *e, void *f
#define ARGUMENTS a, b, c, d, e, f

static GetFunction real_get_instance_function, real_get_device_function;
static Function real_wait, real_get_counter, real_wait_idle, real_submit, real_allocate, real_create_pipelines, real_dispatch;
static atomic_int call_count, is_lost, is_hung;

static int is_due(const char *kind) {
    const char *fault = getenv("FAULT"), *call = getenv("FAULT_CALL");
    return fault && call && !strcmp(fault, kind) && ++call_count >= atoi(call);
}

static int wait_for_semaphores(PARAMETERS) {
    if (is_hung) {
        if ((uint64_t)c == UINT64_MAX) abort();
        return TIMEOUT;
    }
    int result = real_wait(ARGUMENTS);
    if (is_due("wait")) is_lost = 1;
    return is_lost ? DEVICE_LOST : result;
}

static int get_counter(PARAMETERS) { return is_lost ? DEVICE_LOST : real_get_counter(ARGUMENTS); }

static int wait_until_idle(PARAMETERS) {
    if (is_hung) abort();
    int result = real_wait_idle(ARGUMENTS);
    return is_lost ? DEVICE_LOST : result;
}

static int submit_work(PARAMETERS) {
    if (is_due("submit")) is_lost = 1;
    if (is_due("hang")) is_hung = 1;
    return is_lost ? DEVICE_LOST : is_hung ? SUCCESS : real_submit(ARGUMENTS);
}

static int allocate_memory(PARAMETERS) { return is_due("oom") ? OUT_OF_DEVICE_MEMORY : real_allocate(ARGUMENTS); }

static int create_pipelines(PARAMETERS) { return is_due("pipeline") ? UNKNOWN : real_create_pipelines(ARGUMENTS); }

static int dispatch_kernel(PARAMETERS) { return is_due("skip") ? SUCCESS : real_dispatch(ARGUMENTS); }

static void *get_device_function(void *device, const char *name) {
    void *real = real_get_device_function(device, name);
#define HOOK(text, slot, hook) \
    if (real && (!strcmp(name, text) || !strcmp(name, text "KHR"))) { slot = real; return hook; }
    HOOK("vkWaitSemaphores", real_wait, wait_for_semaphores)
    HOOK("vkGetSemaphoreCounterValue", real_get_counter, get_counter)
    HOOK("vkQueueWaitIdle", real_wait_idle, wait_until_idle)
    HOOK("vkQueueSubmit", real_submit, submit_work)
    HOOK("vkAllocateMemory", real_allocate, allocate_memory)
    HOOK("vkCreateComputePipelines", real_create_pipelines, create_pipelines)
    HOOK("vkCmdDispatch", real_dispatch, dispatch_kernel)
    return real;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    if (!real_get_instance_function)
        real_get_instance_function = dlsym(dlopen(LOADER, RTLD_NOW | RTLD_DEEPBIND), "vkGetInstanceProcAddr");
    void *real = real_get_instance_function(instance, name);
    if (!real || strcmp(name, "vkGetDeviceProcAddr")) return real;
    real_get_device_function = real;
    return get_device_function;
}
