// Prints the fields of sampler/interpreter_layout.hpp, as CPython's own headers have them.
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <opcode.h>
#include <stddef.h>

#define SHOW(value) printf("%d\n", (int)(value))
#define AT(type, field) SHOW(offsetof(type, field))
#define PUBLISHED(field) AT(_PyRuntimeState, debug_offsets.field)

int main(void) {
  SHOW(PY_MINOR_VERSION);
#if PY_MINOR_VERSION >= 13
  PUBLISHED(runtime_state.interpreters_head), PUBLISHED(interpreter_state.next);
  PUBLISHED(interpreter_state.threads_head), PUBLISHED(interpreter_state.gc);
  PUBLISHED(gc.collecting), PUBLISHED(interpreter_state.gil_runtime_state);
  PUBLISHED(thread_state.next), PUBLISHED(thread_state.thread_id);
#else
  AT(_PyRuntimeState, interpreters.head), AT(PyInterpreterState, next);
#if PY_MINOR_VERSION == 10
  AT(PyInterpreterState, tstate_head);
#else
  AT(PyInterpreterState, threads.head);
#endif
  AT(PyInterpreterState, gc), AT(struct _gc_runtime_state, collecting);
#if PY_MINOR_VERSION == 12
  AT(PyInterpreterState, _gil);
#else
  AT(_PyRuntimeState, ceval.gil);
#endif
  AT(PyThreadState, next), AT(PyThreadState, thread_id);
#endif
  AT(PyCodeObject, co_flags), SHOW(RETURN_VALUE);
#ifdef RETURN_CONST
  SHOW(RETURN_CONST);
#else
  SHOW(RETURN_VALUE);
#endif
  AT(struct _gil_runtime_state, last_holder), AT(struct _gil_runtime_state, locked);
  SHOW(sizeof(struct _gil_runtime_state)), SHOW(CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
}
