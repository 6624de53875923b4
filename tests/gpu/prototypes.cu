/* Compiles only if tools/gpu/cuda_api.h agrees with the Toolkit's cuda.h. */
#include <type_traits>

#include <cuda.h>

#include "tools/gpu/cuda_api.h"

/* cuda.h has enums where we have ints, which are passed alike. */
template <typename T>
using plain = std::conditional_t<std::is_enum<T>::value && sizeof(T) == sizeof(int), int, T>;
template <typename Result, typename... Parameters>
auto with_ints(Result (*)(Parameters...)) -> plain<Result> (*)(plain<Parameters>...);

constexpr bool same_text(const char *a, const char *b)
{
    return *a == *b && (*a == 0 || same_text(a + 1, b + 1));
}

/* cuda.h defines a bare name as a macro for the symbol that has today's prototype. */
#define EXPANDED(name) #name
#define CHECK(name, suffix, parameters)                                                                      \
    static_assert(same_text(EXPANDED(name), #name #suffix), "the symbol of " #name);                         \
    static_assert(std::is_same<decltype(with_ints(name)), int(*) parameters>::value, "the type of " #name);
CUDA_FUNCTIONS(CHECK)

#define SAME(ours, theirs) static_assert(int(ours) == int(theirs), #ours)
SAME(CUDA_OK, CUDA_SUCCESS);
SAME(CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(CUDA_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY);
SAME(CUDA_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
SAME(CUDA_NOT_READY, CUDA_ERROR_NOT_READY);
SAME(CUDA_CAN_REGISTER, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
SAME(CUDA_CAN_REGISTER_READ_ONLY, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
SAME(CUDA_REGISTER_READ_ONLY, CU_MEMHOSTREGISTER_READ_ONLY);
SAME(CUDA_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME(CUDA_EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC);
SAME(CUDA_EVENT_NO_TIMING, CU_EVENT_DISABLE_TIMING);
