#include "stacks/python_api.hpp"

#include "os/os.hpp"

namespace gputime {

const PythonApi* PythonApi::get() {
  static const PythonApi* const api = []() -> const PythonApi* {
    static PythonApi found;
#define FIND(Result, name, ...)                                                         \
  found.name = reinterpret_cast<decltype(found.name)>(os::find_symbol(nullptr, #name)); \
  if (!found.name) return nullptr;
    FOR_EACH_PYTHON_FUNCTION(FIND)
#undef FIND
    found.none = static_cast<PyObject*>(os::find_symbol(nullptr, "_Py_NoneStruct"));
    auto* const exception = static_cast<PyObject**>(os::find_symbol(nullptr, "PyExc_Exception"));
    if (!found.none || !exception) return nullptr;
    found.exception_type = *exception;
    return &found;
  }();
  return api;
}

OwnedPyObject PythonApi::own(PyObject* new_reference) const {
  if (!new_reference) PyErr_Clear();
  return {new_reference, Py_DecRef};
}

OwnedPyObject PythonApi::attribute(PyObject* object, const char* name) const {
  return own(object ? PyObject_GetAttrString(object, name) : nullptr);
}

OwnedPyObject PythonApi::item(PyObject* sequence, intptr_t place) const {
  return own(sequence ? PySequence_GetItem(sequence, place) : nullptr);
}

PyObject* PythonApi::imported_module(const char* name) const {
  return PyDict_GetItemString(PyImport_GetModuleDict(), name);
}

std::string_view PythonApi::text(PyObject* string) const {
  intptr_t bytes = 0;
  const char* const start = string ? PyUnicode_AsUTF8AndSize(string, &bytes) : nullptr;
  if (!start) PyErr_Clear();
  return start ? std::string_view(start, bytes) : std::string_view();
}

}  // namespace gputime
