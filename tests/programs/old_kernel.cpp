// Preloaded, this hides close_range, as Linux before 5.9 does.
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

extern "C" long syscall(long number, ...) {
  constexpr long kCloseRange = 436;
  if (number == kCloseRange) return errno = ENOSYS, -1;
  va_list list;
  va_start(list, number);
  long words[6];
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  const auto real = reinterpret_cast<decltype(&syscall)>(dlsym(RTLD_NEXT, "syscall"));
  return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
