#include "interpreter.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <tuple>

#include "elf_file.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

using Symbols = std::map<std::string, uint64_t>;

constexpr size_t kMostInterpreters = 64, kMostThreads = 1024, kMostFilesRemembered = 256;
constexpr uint64_t kReleaseCandidate = 0xc;  // alphas and betas, whose layouts differ, are below it

const Symbols& symbols_of(const std::string& path) {
  static std::map<std::tuple<dev_t, ino_t, time_t>, Symbols> known;
  if (known.size() > kMostFilesRemembered) known.clear();
  struct stat status{};
  const bool is_plain = !stat(path.c_str(), &status) && S_ISREG(status.st_mode);
  const auto [found, is_new] = known.try_emplace({status.st_dev, status.st_ino, status.st_mtime});
  if (is_new && is_plain) found->second = python_symbols(path);
  return found->second;
}

// Python knows a thread by its pthread, which is the address of the C library's record of it. That
// record holds the thread's id, at the same offset as in our own.
int thread_id_offset() {
  const char* const record = reinterpret_cast<const char*>(pthread_self());
  int offset = 0;
  for (uint32_t value = 0;
       !read_remote(getpid(), uint64_t(record + offset), &value, sizeof value) &&
       value != os::thread_id();) {
    offset += sizeof value;
  }
  return offset;
}

void fill_in_published(InterpreterLayout& layout, uint64_t runtime, Snapshot& memory) {
  for (int* offset :
       {&layout.first_interpreter, &layout.next_interpreter, &layout.first_thread, &layout.gc,
        &layout.gc_collecting, &layout.gil, &layout.next_thread, &layout.thread_pthread}) {
    *offset = memory.at(runtime + *offset);
  }
}

FoundInterpreter interpreter_in(pid_t pid, const Symbols& symbols) {
  const auto address = [&](const char* name) {
    const auto found = symbols.find(name);
    return found == symbols.end() ? 0 : found->second;
  };
  Snapshot memory(pid);
  uint64_t version = memory.at(address("Py_Version"));
  if (!address("Py_Version")) {
    if (!address("Py_NewRef")) return {{}, "older than 3.10"};
    version = 0x030a00f0;
  }
  const int minor = version >> 16 & 0xff;
  Interpreter python{{},
                     {},
                     address("_PyRuntime"),
                     address("PyCode_Type"),
                     address("PyUnicode_Type"),
                     address("PyBytes_Type")};
  for (const auto& layout : kPythonLayouts) {
    if (layout.minor == minor) python.frames = layout;
  }
  for (const auto& layout : kInterpreterLayouts) {
    if (layout.minor == minor) python.threads = layout;
  }
  if (!version) return {};  // it is still being loaded
  const std::string release = "3." + std::to_string(minor);
  if (address("_Py_DecRefShared")) return {{}, release + " (free-threaded)"};
  if (address("_Py_NegativeRefcount")) return {{}, release + " (debug build)"};
  if ((version >> 4 & 0xf) < kReleaseCandidate) return {{}, release + " (pre-release)"};
  if (!python.frames.minor || !python.threads.minor) return {{}, release};
  if (python.threads.is_published()) fill_in_published(python.threads, python.runtime, memory);
  if (!python.threads.first_interpreter) return {};
  return {python, {}};
}

}  // namespace

FoundInterpreter find_interpreter(pid_t pid) {
  const std::string folder = "/proc/" + std::to_string(pid);
  char program[4096] = {};
  if (readlink((folder + "/exe").c_str(), program, sizeof program - 1) < 0) return {};
  // A program that links libpython may hold copies of a few of its variables, and those are the
  // ones in use. So the library's symbols are added to the program's.
  Symbols symbols;
  const std::vector<Mapping> mappings = mapped_files(pid);
  for (const bool wants_program : {true, false}) {
    for (const Mapping& each : mappings) {
      const bool is_library = each.path.find("/libpython3.") != each.path.npos;
      if (each.offset || !(wants_program ? each.path == program : is_library)) continue;
      const uint64_t bias = load_bias(pid, each);
      for (const auto& [name, value] :
           symbols_of(wants_program ? folder + "/exe" : folder + "/root" + each.path)) {
        symbols.emplace(name, bias + value);
      }
    }
  }
  return symbols.count("_PyRuntime") ? interpreter_in(pid, symbols) : FoundInterpreter{};
}

std::vector<PythonThread> python_threads(const Interpreter& python, Snapshot& memory) {
  static const int id_offset = thread_id_offset();
  const InterpreterLayout& layout = python.threads;
  std::vector<PythonThread> found;
  uint64_t interpreter = memory.at(python.runtime + layout.first_interpreter);
  for (size_t seen = 0; interpreter && seen < kMostInterpreters; ++seen) {
    const uint64_t gil = (layout.has_gil_in_runtime() ? python.runtime : interpreter) + layout.gil;
    const uint64_t holder = memory.at<int>(gil + kGilLocked) == 1 ? memory.at(gil + kGilHolder) : 0;
    const bool is_collecting = memory.at<int>(interpreter + layout.gc + layout.gc_collecting);
    for (uint64_t state = memory.at(interpreter + layout.first_thread);
         state && found.size() < kMostThreads; state = memory.at(state + layout.next_thread)) {
      const pid_t id = memory.at<pid_t>(memory.at(state + layout.thread_pthread) + id_offset);
      found.push_back({id, state, gil, state == holder, state == holder && is_collecting});
    }
    interpreter = memory.at(interpreter + layout.next_interpreter);
  }
  return found;
}

}  // namespace gputime
