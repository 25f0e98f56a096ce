// The functions of CPython's stable ABI that the collector uses, looked up at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace gputime {

struct PyObject;
using OwnedPyObject = std::unique_ptr<PyObject, void (*)(PyObject*)>;

// All but Py_AddPendingCall need the GIL.
#define FOR_EACH_PYTHON_FUNCTION(DO)                                 \
  DO(int, Py_AddPendingCall, int (*)(void*), void*)                  \
  DO(PyObject*, Py_CompileString, const char*, const char*, int)     \
  DO(void, Py_DecRef, PyObject*)                                     \
  DO(PyObject*, PyDict_GetItemString, PyObject*, const char*)        \
  DO(PyObject*, PyDict_New, void)                                    \
  DO(int, PyDict_Next, PyObject*, intptr_t*, PyObject**, PyObject**) \
  DO(void, PyErr_Clear, void)                                        \
  DO(void, PyErr_Fetch, PyObject**, PyObject**, PyObject**)          \
  DO(void, PyErr_Restore, PyObject*, PyObject*, PyObject*)           \
  DO(PyObject*, PyErr_Occurred, void)                                \
  DO(int, PyErr_ExceptionMatches, PyObject*)                         \
  DO(PyObject*, PyEval_EvalCode, PyObject*, PyObject*, PyObject*)    \
  DO(PyObject*, PyImport_GetModuleDict, void)                        \
  DO(long, PyLong_AsLong, PyObject*)                                 \
  DO(PyObject*, PyObject_CallFunction, PyObject*, const char*, ...)  \
  DO(PyObject*, PyObject_GenericGetDict, PyObject*, void*)           \
  DO(PyObject*, PyObject_GetAttrString, PyObject*, const char*)      \
  DO(PyObject*, PySequence_GetItem, PyObject*, intptr_t)             \
  DO(const char*, PyUnicode_AsUTF8AndSize, PyObject*, intptr_t*)

struct PythonApi {
  static const PythonApi* get();  // null if the interpreter lacks a function

#define DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
  FOR_EACH_PYTHON_FUNCTION(DECLARE)
#undef DECLARE
  PyObject* none;
  PyObject* exception_type;

  // These take and give null for a missing object, and leave no exception set.
  OwnedPyObject own(PyObject* new_reference) const;
  OwnedPyObject attribute(PyObject* object, const char* name) const;
  OwnedPyObject item(PyObject* sequence, intptr_t place) const;
  PyObject* imported_module(const char* name) const;
  std::string_view text(PyObject* string) const;
};

}  // namespace gputime
