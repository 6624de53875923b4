/* Batches as NumPy arrays. NumPy's C functions are taken from its table by number, which is the same in 1.x
 * and 2.x, so building needs no NumPy and one build works with both. */
#include "tools/python/native/native.h"

#include "codec/batch/file.h"

#define BATCH_CAPSULE "feedfs.batch"

enum { API_VERSION = 0, API_ARRAY_TYPE = 2, API_NEW_FROM_DESCR = 94, API_SET_BASE_OBJECT = 282 };
#define NEWEST_NUMPY_ABI 2
#define CONTIGUOUS_ALIGNED_WRITEABLE 0x501

/* The smallest tensors are copied, up to one part in this many of the batch's bytes. Then keeping a batch's
 * labels does not keep its pictures. */
#define COPIED_SHARE 16

static struct {
    PyObject *array_type, *dtypes[DTYPE_COUNT];

    /* Each steals the reference to its second argument. */
    PyObject *(*new_array)(PyObject *type, PyObject *dtype, int rank, const Py_ssize_t *shape,
                           const Py_ssize_t *strides, void *data, int flags, PyObject *parent);
    int (*set_base)(PyObject *array, PyObject *base);
} numpy;

static void **find_table(void)
{
    PyObject *module = PyImport_ImportModule("numpy._core._multiarray_umath");
    if (!module && PyErr_ExceptionMatches(PyExc_ImportError)) {
        PyErr_Clear();
        module = PyImport_ImportModule("numpy.core._multiarray_umath");
    }
    PyObject *capsule = module ? PyObject_GetAttrString(module, "_ARRAY_API") : NULL;
    void **table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    return table;
}

bool arrays_init(PyObject *native)
{
    PyObject *module = PyImport_ImportModule("numpy");
    bool is_loaded = module != NULL;
    for (int i = 0; i < DTYPE_COUNT && is_loaded; i++) {
        /* NumPy has no bfloat16. The package knows two opaque bytes for it. */
        const char *name = i == FEEDFS_BFLOAT16 ? "V2" : feedfs_dtype_name((feedfs_dtype)i);
        numpy.dtypes[i] = PyObject_CallMethod(module, "dtype", "s", name);
        is_loaded = numpy.dtypes[i] != NULL;
    }
    Py_XDECREF(module);
    void **table = is_loaded ? find_table() : NULL;
    if (!table)
        return false;
    if (((unsigned (*)(void))table[API_VERSION])() >> 24 > NEWEST_NUMPY_ABI) {
        PyErr_SetString(PyExc_ImportError, "this NumPy is newer than feedfs " FEEDFS_VERSION " can use");
        return false;
    }
    numpy.array_type = table[API_ARRAY_TYPE];
    numpy.new_array = table[API_NEW_FROM_DESCR];
    numpy.set_base = table[API_SET_BASE_OBJECT];
    return PyObject_SetAttrString(native, "RAW_BFLOAT16", numpy.dtypes[FEEDFS_BFLOAT16]) == 0;
}

static uint64_t bytes_in_tensors_up_to(const feedfs_batch *batch, uint64_t limit)
{
    uint64_t total = 0;
    for (size_t i = 0; i < feedfs_batch_tensor_count(batch); i++) {
        uint64_t size = feedfs_tensor_bytes(feedfs_batch_tensor_at(batch, i));
        total += size <= limit ? size : 0;
    }
    return total;
}

static uint64_t largest_to_copy(const feedfs_batch *batch)
{
    uint64_t allowance = bytes_in_tensors_up_to(batch, UINT64_MAX) / COPIED_SHARE, limit = allowance;
    while (bytes_in_tensors_up_to(batch, limit) > allowance)
        limit /= 2;
    return limit;
}

/* Steals the reference to `owner`, which keeps `data` alive. */
static PyObject *new_array(const feedfs_tensor *tensor, void *data, PyObject *owner)
{
    Py_ssize_t shape[MAX_FILE_RANK];
    size_t rank = feedfs_tensor_ndim(tensor);
    for (size_t axis = 0; axis < rank; axis++)
        shape[axis] = (Py_ssize_t)feedfs_tensor_shape(tensor)[axis];
    PyObject *dtype = numpy.dtypes[feedfs_tensor_dtype(tensor)];
    Py_INCREF(dtype);
    PyObject *array = numpy.new_array(numpy.array_type, dtype, (int)rank, shape, NULL, data,
                                      CONTIGUOUS_ALIGNED_WRITEABLE, NULL);
    if (!array)
        Py_DECREF(owner);
    else if (numpy.set_base(array, owner) != 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *array_of(const feedfs_tensor *tensor, PyObject *batch, uint64_t copy_limit)
{
    uint64_t size = feedfs_tensor_bytes(tensor);
    if (size > copy_limit) {
        Py_INCREF(batch);
        return new_array(tensor, feedfs_tensor_data(tensor), batch);
    }
    /* At least one byte, since an empty bytearray points to memory that is not aligned. */
    PyObject *copy = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)max_u64(size, 1));
    if (!copy)
        return NULL;
    return new_array(tensor, memcpy(PyByteArray_AsString(copy), feedfs_tensor_data(tensor), size), copy);
}

static void release_batch(PyObject *capsule)
{
    feedfs_batch_release(PyCapsule_GetPointer(capsule, BATCH_CAPSULE));
}

PyObject *arrays_from_batch(feedfs_batch *batch)
{
    PyObject *capsule = PyCapsule_New(batch, BATCH_CAPSULE, release_batch);
    if (!capsule) {
        feedfs_batch_release(batch);
        return NULL;
    }
    uint64_t copy_limit = largest_to_copy(batch);
    PyObject *arrays = PyDict_New();
    for (size_t i = 0; arrays && i < feedfs_batch_tensor_count(batch); i++) {
        const feedfs_tensor *tensor = feedfs_batch_tensor_at(batch, i);
        PyObject *name = PyUnicode_FromString(feedfs_tensor_name(tensor));
        PyObject *array = name ? array_of(tensor, capsule, copy_limit) : NULL;
        if (!array || PyDict_SetItem(arrays, name, array) != 0)
            Py_CLEAR(arrays);
        Py_XDECREF(array);
        Py_XDECREF(name);
    }
    Py_DECREF(capsule);
    return arrays;
}
