# What compiled modules call in place of the functions in builtin.py.
from cpython.dict cimport PyDict_Check, PyDict_Next, PyDict_Size
from cpython.list cimport PyList_Check, PyList_GET_SIZE
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memcmp

cdef extern from *:
    """
    /* Most vectors are dropped at once, and allocating and freeing one costs more than all its
       arithmetic. So the last few are kept, and one that nothing else refers to is filled again,
       as CPython's zip() does with its tuples. */
    #define REPLICAST_KEPT 4
    static PyObject *replicast_kept[REPLICAST_KEPT];
    static unsigned replicast_oldest;

    static PyObject *replicast_new_tuple(PyTypeObject *type, Py_ssize_t count) {
        PyObject *made;
        if (!PyType_Check(type) || !PyType_HasFeature(type, Py_TPFLAGS_TUPLE_SUBCLASS))
            return PyErr_Format(PyExc_TypeError, "%R is not a subclass of tuple", type);
        made = type->tp_alloc(type, count);
        if (made && !type->tp_dictoffset && !type->tp_weaklistoffset && !type->tp_finalize) {
            PyObject **place = &replicast_kept[replicast_oldest++ % REPLICAST_KEPT];
            Py_INCREF(made);
            Py_XSETREF(*place, made);
        }
        return made;
    }

    static CYTHON_INLINE PyObject *replicast_tuple_to_fill(PyObject *cls, Py_ssize_t count) {
        int at;
        PyObject *made = NULL;
        for (at = 0; at < REPLICAST_KEPT && !made; at++) {
            PyObject *kept = replicast_kept[at];
            if (kept && Py_REFCNT(kept) == 1 && (PyObject *)Py_TYPE(kept) == cls
                    && Py_SIZE(kept) == count)
                made = Py_NewRef(kept);
        }
        if (!made) made = replicast_new_tuple((PyTypeObject *)cls, count);
    #if PY_VERSION_HEX >= 0x030E0000
        if (made) ((PyTupleObject *)made)->ob_hash = -1;
    #endif
        return made;
    }

    static CYTHON_INLINE PyObject *replicast_make(
        PyObject *cls, Py_ssize_t count, PyObject *x, PyObject *y, PyObject *z, PyObject *w
    ) {
        PyObject *items[4] = {x, y, z, w};
        PyObject *made = replicast_tuple_to_fill(cls, count < 4 ? count : 4);
        Py_ssize_t at;
        for (at = 0; made && at < Py_SIZE(made); at++)
            Py_XSETREF(((PyTupleObject *)made)->ob_item[at], Py_NewRef(items[at]));
        return made;
    }

    static CYTHON_INLINE PyObject *replicast_of_reals(
        PyObject *cls, Py_ssize_t count, double x, double y, double z, double w
    ) {
        double reals[4] = {x, y, z, w};
        PyObject *made = replicast_tuple_to_fill(cls, count < 4 ? count : 4);
        Py_ssize_t at;
        for (at = 0; made && at < Py_SIZE(made); at++) {
            PyObject **place = &((PyTupleObject *)made)->ob_item[at];
            if (*place && Py_REFCNT(*place) == 1 && PyFloat_CheckExact(*place)) {
                ((PyFloatObject *)*place)->ob_fval = reals[at];  /* nothing else can see it */
            } else {
                Py_XSETREF(*place, PyFloat_FromDouble(reals[at]));
                if (!*place) Py_CLEAR(made);
            }
        }
        return made;
    }

    static CYTHON_INLINE Py_ssize_t replicast_size(PyObject *items) {
        return PyTuple_Check(items) ? Py_SIZE(items) : PyTuple_Size(items);  /* which raises */
    }

    static CYTHON_INLINE PyObject *replicast_item(PyObject *items, Py_ssize_t index) {
        if (PyTuple_Check(items) && 0 <= index && index < Py_SIZE(items))
            return Py_NewRef(PyTuple_GET_ITEM(items, index));
        return PyTuple_GetItem(items, index);  /* which raises */
    }
    """
    Py_ssize_t size "replicast_size"(items) except -1
    object item "replicast_item"(items, Py_ssize_t index)
    object make "replicast_make"(cls, Py_ssize_t count, x, y, z, w)
    object of_reals "replicast_of_reals"(cls, Py_ssize_t count, double x, double y, double z, double w)

cdef inline bint same_list(one, other) except -1:
    if not PyList_Check(one) or not PyList_Check(other):
        raise TypeError("two lists are required")
    cdef Py_ssize_t count = PyList_GET_SIZE(one)
    if count != PyList_GET_SIZE(other):
        return False
    return count == 0 or not memcmp(
        PySequence_Fast_ITEMS(one), PySequence_Fast_ITEMS(other), count * sizeof(PyObject *)
    )

cdef inline bint same_dict(one, other) except -1:
    cdef Py_ssize_t at = 0, other_at = 0
    cdef PyObject *key
    cdef PyObject *value
    cdef PyObject *other_key
    cdef PyObject *other_value
    if not PyDict_Check(one) or not PyDict_Check(other):
        raise TypeError("two dictionaries are required")
    if PyDict_Size(one) != PyDict_Size(other):
        return False
    while PyDict_Next(one, &at, &key, &value):
        PyDict_Next(other, &other_at, &other_key, &other_value)
        if key != other_key or value != other_value:
            return False
    return True
