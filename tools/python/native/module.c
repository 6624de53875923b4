/* The module's functions. feedfs/_native.pyi describes them. */
#include "tools/python/native/native.h"

#include "cache/system/affinity.h"

#define VIEW_CAPSULE "feedfs.view"
#define SOURCE_CAPSULE "feedfs.source"

PyObject *native_raise(const feedfs_error *error)
{
    if (PyErr_Occurred())
        return NULL;
    PyObject *module = PyImport_ImportModule("feedfs._errors");
    PyObject *exception = module ? PyObject_CallMethod(module, "from_status", "iis", (int)error->status,
                                                       error->sys_errno, error->message)
                                 : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(module);
    return NULL;
}

PyObject *native_json(feedfs_status status, char **json, const feedfs_error *error)
{
    PyObject *text = status == FEEDFS_OK ? PyUnicode_FromString(*json) : native_raise(error);
    free(*json);
    return text;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    feedfs_batch *batch;
    feedfs_error error;
    feedfs_status status;
    UNTIL_DONE(status, feedfs_batch_open(&batch, path, &error));
    return status == FEEDFS_OK ? arrays_from_batch(batch) : native_raise(&error);
}

feedfs_view *native_view(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, VIEW_CAPSULE);
}

static void close_view(PyObject *capsule)
{
    feedfs_view_close(native_view(capsule));
}

static PyObject *open_view(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *place, *address = NULL;
    if (!PyArg_ParseTuple(args, "y|s", &place, &address))
        return NULL;
    feedfs_view *view;
    feedfs_error error;
    WITHOUT_GIL(address ? feedfs_view_connect(&view, address, place, &error)
                        : feedfs_view_open(&view, place, &error));
    if (!view)
        return native_raise(&error);
    feedfs_view_set_timeout(view, NATIVE_WAKE_MS);
    PyObject *capsule = PyCapsule_New(view, VIEW_CAPSULE, close_view);
    if (!capsule)
        feedfs_view_close(view);
    return capsule;
}

static PyObject *view_info(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_view *view = native_view(capsule);
    return view ? PyUnicode_FromString(feedfs_view_info(view)) : NULL;
}

static PyObject *view_route(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_view *view = native_view(capsule);
    return view ? PyUnicode_FromString(feedfs_view_route(view)) : NULL;
}

static PyObject *take(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    unsigned long long epoch, number, stride;
    feedfs_view *view;
    if (!PyArg_ParseTuple(args, "OKKK", &capsule, &epoch, &number, &stride) || !(view = native_view(capsule)))
        return NULL;
    feedfs_view_set_stride(view, stride);
    feedfs_batch *batch;
    feedfs_error error;
    feedfs_status status;
    UNTIL_DONE(status, feedfs_view_take(view, epoch, number, &batch, &error));
    return status == FEEDFS_OK ? arrays_from_batch(batch) : native_raise(&error);
}

static int check_signals(void *Py_UNUSED(context), const char *Py_UNUSED(activity), uint64_t Py_UNUSED(done),
                         uint64_t Py_UNUSED(total))
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return has_raised;
}

static void pass_notice(void *callable, const char *message)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(callable, "s", message));
    PyGILState_Release(state);
}

static feedfs_options *read_options(PyObject *settings)
{
    feedfs_options *options;
    feedfs_error error;
    feedfs_status status = feedfs_options_new(&options, &error);
    for (Py_ssize_t i = 0; status == FEEDFS_OK && i < PyList_Size(settings); i++) {
        const char *name, *value;
        status = PyArg_ParseTuple(PyList_GetItem(settings, i), "sy", &name, &value)
                     ? feedfs_options_set(options, name, value, &error)
                     : FEEDFS_ERR_USAGE;
    }
    if (status == FEEDFS_OK)
        return options;
    feedfs_options_free(options);
    native_raise(&error);
    return NULL;
}

static void close_source(PyObject *capsule)
{
    feedfs_source *source = PyCapsule_GetPointer(capsule, SOURCE_CAPSULE);
    WITHOUT_GIL(feedfs_source_close(source));
}

static PyObject *make_source(PyObject *args, __typeof__(feedfs_source_open) *make)
{
    const char *path;
    PyObject *settings, *notice;
    feedfs_options *options;
    if (!PyArg_ParseTuple(args, "yO!O", &path, &PyList_Type, &settings, &notice) ||
        !(options = read_options(settings)))
        return NULL;
    feedfs_options_on_progress(options, check_signals, NULL);
    feedfs_options_on_notice(options, pass_notice, notice);
    feedfs_source *source;
    feedfs_error error;
    WITHOUT_GIL(make(&source, path, options, &error));
    feedfs_options_free(options);
    if (!source)
        return native_raise(&error);
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(source, SOURCE_CAPSULE, close_source);
    if (!capsule)
        feedfs_source_close(source);
    return capsule;
}

static PyObject *open_source(PyObject *Py_UNUSED(module), PyObject *args)
{
    return make_source(args, feedfs_source_open);
}

static PyObject *join_source(PyObject *Py_UNUSED(module), PyObject *args)
{
    return make_source(args, feedfs_source_join);
}

static PyObject *source_socket(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_source *source = PyCapsule_GetPointer(capsule, SOURCE_CAPSULE);
    return source ? PyUnicode_DecodeFSDefault(feedfs_source_socket(source) ?: "") : NULL;
}

static PyObject *source_has_ended(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_source *source = PyCapsule_GetPointer(capsule, SOURCE_CAPSULE);
    int has_ended = 0;
    if (source)
        WITHOUT_GIL(has_ended = feedfs_source_has_ended(source));
    return source ? PyBool_FromLong(has_ended) : NULL;
}

static PyObject *source_address(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_source *source = PyCapsule_GetPointer(capsule, SOURCE_CAPSULE);
    return source ? PyUnicode_FromString(feedfs_source_address(source)) : NULL;
}

static PyObject *source_stats(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    feedfs_source *source = PyCapsule_GetPointer(capsule, SOURCE_CAPSULE);
    if (!source)
        return NULL;
    char *json;
    feedfs_error error;
    feedfs_status status;
    WITHOUT_GIL(status = feedfs_source_stats(source, &json, &error));
    return native_json(status, &json, &error);
}

static PyObject *job_cores(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    struct affinity job = affinity_of_job();
    return PyBytes_FromStringAndSize((const char *)job.cores, sizeof job.cores);
}

static PyMethodDef functions[] = {
    {"load", load, METH_VARARGS, NULL},
    {"open_view", open_view, METH_VARARGS, NULL},
    {"view_info", view_info, METH_O, NULL},
    {"view_route", view_route, METH_O, NULL},
    {"take", take, METH_VARARGS, NULL},
    {"open_source", open_source, METH_VARARGS, NULL},
    {"join_source", join_source, METH_VARARGS, NULL},
    {"source_socket", source_socket, METH_O, NULL},
    {"source_has_ended", source_has_ended, METH_O, NULL},
    {"source_address", source_address, METH_O, NULL},
    {"source_stats", source_stats, METH_O, NULL},
    {"job_cores", job_cores, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "feedfs._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (!arrays_init(module) || PyModule_AddStringConstant(module, "VERSION", feedfs_version()) != 0 ||
         PyModule_AddFunctions(module, device_functions) != 0))
        Py_CLEAR(module);
    return module;
}
