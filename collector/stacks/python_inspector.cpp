#include "stacks/python_inspector.hpp"

#include <thread>

#include "os/os.hpp"

namespace gputime {
namespace {

constexpr int kDeepestLayer = 64;  // a module may contain itself
constexpr int kPythonFile = 257;   // Py_file_input
constexpr int kMostTries = 2000;
constexpr std::chrono::microseconds kRetryPause{500};
constexpr size_t kLongestHookBytes = 64 << 10;

const PythonApi& python() { return *PythonApi::get(); }

uint64_t address_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

// Python runs signal handlers in whatever code it is in, and passes them that code's frame.
constexpr const char* kHandlerTest = R"(
def test(entry):
    while entry.tb_next:
        frame, entry = entry.tb_frame, entry.tb_next
        for value in entry.tb_frame.f_locals.values():
            if value is frame or (value.__class__ is ().__class__ and value and value[-1] is frame):
                return True
)";

// Returns whether this is the first time, as far as is remembered, that it is given the key.
bool is_news(ThreadState& thread, uint64_t first, uint64_t second) {
  SeenStacks& seen = thread.recorder.seen_stacks;
  const uint64_t key = stack_id(~first, second);
  if (seen.contains(key)) return false;
  seen.add(key);
  return true;
}

}  // namespace

void PythonInspector::request() {
  if (!stacks_.is_running() || !PythonApi::get() || is_requested_.exchange(true)) return;
  if (python().Py_AddPendingCall(run, this) != 0) is_requested_ = false;
}

int PythonInspector::run(void* inspector) {
  PythonInspector& self = *static_cast<PythonInspector*>(inspector);
  self.is_requested_ = false;
  ThreadState* const thread = Recorder::existing() ? Recorder::this_thread() : nullptr;
  if (!thread || python().PyErr_Occurred()) return 0;
  guarded([&] {
    self.name_running_layers(*thread);
    self.map_generated_code(*thread);
    self.switch_memory_hook(thread->recorder.settings);
    if (python().PyErr_Occurred()) return;
    if (self.operators_.is_wanted() != self.operators_.is_on()) self.switch_operator_hook(*thread);
  });
  // What is left is an exception that the program must get, such as KeyboardInterrupt.
  return python().PyErr_Occurred() ? -1 : 0;
}

void PythonInspector::name_running_layers(ThreadState& thread) const {
  const std::vector<PyObject*> layers = stacks_.running_layers();
  for (size_t place = 0; place < layers.size(); ++place) {
    const void* const inner = place + 1 < layers.size() ? layers[place + 1] : nullptr;
    if (is_news(thread, address_of(layers[place]), address_of(inner))) {
      name_submodules(thread, layers[place], 0);
    }
  }
}

// It reads dictionaries, and so runs none of the program's code.
void PythonInspector::name_submodules(ThreadState& thread, PyObject* layer, int depth) const {
  const OwnedPyObject attributes = python().own(python().PyObject_GenericGetDict(layer, nullptr));
  PyObject* const children =
      attributes ? python().PyDict_GetItemString(attributes.get(), "_modules") : nullptr;
  PyObject *key, *child;
  for (intptr_t place = 0; children && python().PyDict_Next(children, &place, &key, &child);) {
    const std::string_view name = python().text(key);
    const SubmoduleSeen event{address_of(layer), address_of(child), uint32_t(name.size())};
    if (child == python().none ||
        !is_news(thread, mix_bytes(event.parent, name.data(), name.size()), event.instance))
      continue;
    thread.emit(event, std::string(name) + PythonStacks::class_name(child));
    if (depth < kDeepestLayer) name_submodules(thread, child, depth + 1);
  }
}

// For each generated file, Inductor keeps a list of lines and a list of the model's tracebacks.
// Both survive in its cache on disk.
void PythonInspector::map_generated_code(ThreadState& thread) const {
  const OwnedPyObject cache =
      python().attribute(python().imported_module("torch._inductor.codecache"), "PyCodeCache");
  const OwnedPyObject maps = python().attribute(cache.get(), "linemaps");
  PyObject *key, *map;
  for (intptr_t at = 0; maps && python().PyDict_Next(maps.get(), &at, &key, &map);) {
    if (!is_news(thread, address_of(key), address_of(map))) continue;
    std::string path(python().text(key));
    std::replace(path.begin(), path.end(), os::kFolderSeparator, '/');
    const OwnedPyObject lines = python().item(map, 0), tracebacks = python().item(map, 1);
    for (intptr_t place = 0; const OwnedPyObject line = python().item(lines.get(), place);
         ++place) {
      const long number = python().PyLong_AsLong(line.get());
      python().PyErr_Clear();
      const OwnedPyObject traceback = python().item(tracebacks.get(), place);
      thread.emit(GeneratedLineSeen{uint32_t(number), uint32_t(path.size())},
                  path + std::string(python().text(traceback.get())));
    }
  }
}

void PythonInspector::switch_operator_hook(ThreadState& thread) {
  const uint64_t start_ns = os::now_ns();
  const bool is_wanted = operators_.is_wanted();
  const std::string outcome =
      switch_hook(operator_hook_, thread.recorder.settings.operator_hook, is_wanted);
  if (outcome == "switched") {
    operators_.set_on(is_wanted);
  } else if (outcome == "later") {
    keep_requesting();
  } else {
    thread.recorder.health.note(Note::kOperatorsError, outcome);
    operators_.give_up();
  }
  thread.emit(ProfilerWorked{start_ns, os::now_ns()});
}

void PythonInspector::switch_memory_hook(const Settings& settings) {
  if (settings.memory_hook.empty() || !lacks_memory_hook_) return;
  lacks_memory_hook_ = switch_hook(memory_hook_, settings.memory_hook, settings.tensors) == "later";
}

// Returns "switched", "later" or what went wrong. The program's own exceptions stay set.
std::string PythonInspector::switch_hook(PyObject*& hook, const std::string& path, bool on) const {
  // Inside a compiled function, TorchDynamo would try to compile the hook's own code.
  const OwnedPyObject set_compiler =
      python().attribute(python().imported_module("torch._C._dynamo.eval_frame"), "set_eval_frame");
  const auto swap_compiler = [&](PyObject* to) {
    return python().own(set_compiler && to
                            ? python().PyObject_CallFunction(set_compiler.get(), "(O)", to)
                            : nullptr);
  };
  const OwnedPyObject compiler = swap_compiler(python().none);

  // A hook is run from its file, so the program's Python need not be able to import gputime.
  if (!hook) hook = define(os::read_file(path, kLongestHookBytes).c_str(), path.c_str(), "switch");
  PyObject* const answer = hook ? python().PyObject_CallFunction(hook, "(i)", int{on}) : nullptr;
  const bool ends_program =
      python().PyErr_Occurred() && !python().PyErr_ExceptionMatches(python().exception_type);
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  python().PyErr_Fetch(&type, &value, &traceback);
  const bool is_interrupted = ends_program || (traceback && is_from_signal_handler(traceback));

  const OwnedPyObject owned = python().own(answer);
  const std::string outcome(owned            ? python().text(answer)
                            : is_interrupted ? "later"
                                             : "its hook could not be loaded");
  swap_compiler(compiler.get());
  python().PyErr_Restore(type, value, traceback);
  if (!is_interrupted) python().PyErr_Clear();
  return outcome;
}

bool PythonInspector::is_from_signal_handler(PyObject* traceback) const {
  PyObject* const test = define(kHandlerTest, "<gputime>", "test");
  const OwnedPyObject answer =
      python().own(test ? python().PyObject_CallFunction(test, "(O)", traceback) : nullptr);
  return answer && answer.get() != python().none;
}

// While operators are watched, the pending call that a launch asks for always falls inside the
// hook, where the hook cannot be removed. Requests from another thread fall anywhere.
void PythonInspector::keep_requesting() {
  if (keeps_requesting_.exchange(true)) return;
  os::start_thread("gputime-switch", [this] {
    for (int tries = 0; tries < kMostTries && operators_.is_wanted() != operators_.is_on();
         ++tries) {
      std::this_thread::sleep_for(kRetryPause);
      request();
    }
    keeps_requesting_ = false;
  });
}

// Runs the source, and returns the function of that name.
PyObject* PythonInspector::define(const char* source, const char* path, const char* name) const {
  const OwnedPyObject code = python().own(python().Py_CompileString(source, path, kPythonFile));
  PyObject* const globals = python().PyDict_New();  // kept for good, like a module's
  PyObject* const result =
      code && globals ? python().PyEval_EvalCode(code.get(), globals, globals) : nullptr;
  python().Py_DecRef(result);
  return result ? python().PyDict_GetItemString(globals, name) : nullptr;
}

}  // namespace gputime
