// Prints the fields of collector/stacks/python_layout.hpp, as CPython's own headers have them.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(value) printf("%d\n", (int)(value))
#define AT(type, field) SHOW(offsetof(type, field))
#define IN_FRAME(field) AT(_PyInterpreterFrame, field)
#define IN_CODE(field) AT(PyCodeObject, field)

int main(void) {
  SHOW(PY_MINOR_VERSION);
#if PY_MINOR_VERSION == 10
  SHOW(-1), AT(PyThreadState, frame);
  AT(PyFrameObject, f_back), AT(PyFrameObject, f_code), AT(PyFrameObject, f_lasti), SHOW(-1);
  AT(PyFrameObject, f_localsplus), IN_CODE(co_filename), IN_CODE(co_name);
#else
#if PY_MINOR_VERSION <= 12
  AT(PyThreadState, cframe), AT(_PyCFrame, current_frame);
  IN_FRAME(previous), IN_FRAME(f_code), IN_FRAME(prev_instr);
#else
  SHOW(-1), AT(PyThreadState, current_frame);
  IN_FRAME(previous), IN_FRAME(f_executable), IN_FRAME(instr_ptr);
#endif
  IN_FRAME(owner), IN_FRAME(localsplus), IN_CODE(co_filename), IN_CODE(co_qualname);
#endif
  IN_CODE(co_linetable), IN_CODE(co_firstlineno);
#if PY_MINOR_VERSION == 10
  SHOW(-1), SHOW(-1);
#elif PY_MINOR_VERSION == 11
  SHOW(-1), IN_CODE(co_code_adaptive);
#else
  IN_CODE(co_version), IN_CODE(co_code_adaptive);
#endif
  SHOW(sizeof(PyASCIIObject)), SHOW(sizeof(PyCompactUnicodeObject));
  AT(PyObject, ob_type), AT(PyVarObject, ob_size), AT(PyTypeObject, tp_name);
  AT(PyASCIIObject, state), AT(PyBytesObject, ob_sval);
}
