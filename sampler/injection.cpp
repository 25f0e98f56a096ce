// Makes another process start a thread that loads the collector.
//
// One of its threads is borrowed while it sleeps in poll() or the like, where it holds neither the
// allocator's lock nor the loader's. It only calls pthread_create, and goes back to sleep; the new
// thread waits for those locks like any other. The borrowed thread puts its own registers back, so
// one ptrace request changes all that is changed, and the caller may be killed at any moment.
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>

#include "sampler.hpp"

#ifdef __x86_64__

// It is copied into the process, and followed by three addresses and the paths.
asm(R"(
    .pushsection .rodata
    .balign 16
gputime_stub:
    fxsave (%rsp)
    lea 512(%rsp), %rdi
    xor %esi, %esi
    lea .Lnew_thread(%rip), %rdx
    xor %ecx, %ecx
    call *gputime_stub_end(%rip)  # pthread_create
    fxrstor (%rsp)
    add $520, %rsp
    pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9; pop %rax
    pop %rcx  # which the system call will overwrite
    pop %rsp
    jmp *%rcx
.Lnew_thread:
    push %rax
    lea gputime_stub_end + 24(%rip), %rdi
    mov $2, %esi  # RTLD_NOW
    call *gputime_stub_end + 8(%rip)  # dlopen
    test %rax, %rax
    jz .Lreturn
    mov %rax, %rdi
    lea .Lentry_name(%rip), %rsi
    call *gputime_stub_end + 16(%rip)  # dlsym
    test %rax, %rax
    jz .Lreturn
    lea gputime_stub_end + 24(%rip), %rdi
    call *%rax
.Lreturn:
    pop %rcx
    ret
.Lentry_name:
    .asciz "gputime_serve_attach"
    .balign 8
gputime_stub_end:
    .popsection
)");
extern "C" __attribute__((visibility("hidden"))) const char gputime_stub[], gputime_stub_end[];

namespace {

constexpr uint64_t kRedZoneBytes = 128, kSavedAt = 520, kFrameBytes = 640, kSyscallBytes = 2;
// What the kernel leaves in rax when it means to make a call again.
constexpr int64_t kFirstRestartCode = -514, kLastRestartCode = -512, kRestartBlock = -516;

bool write_words(pid_t thread, uint64_t address, const void* words, size_t bytes) {
  for (size_t done = 0; done < bytes; done += sizeof(long)) {
    long word = 0;
    std::memcpy(&word, static_cast<const char*>(words) + done, std::min(sizeof word, bytes - done));
    if (ptrace(PTRACE_POKEDATA, thread, address + done, word) != 0) return false;
  }
  return true;
}

bool sleeps_safely(const user_regs_struct& registers, const InjectionRequest& request) {
  const int64_t code = registers.rax;
  const long* const calls = request.sleeping_calls;
  return (code == kRestartBlock || (code >= kFirstRestartCode && code <= kLastRestartCode)) &&
         std::count(calls, calls + request.sleeping_call_count, long(registers.orig_rax)) &&
         std::any_of(
             request.libc_code, request.libc_code + request.libc_code_count,
             [&](const auto& code) { return registers.rip >= code[0] && registers.rip < code[1]; });
}

int borrow(pid_t thread, const InjectionRequest& request) {
  user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, thread, 0, &registers) != 0) return errno;
  if (!sleeps_safely(registers, request)) return EAGAIN;

  std::string code(gputime_stub, gputime_stub_end);
  code.append(reinterpret_cast<const char*>(request.functions), sizeof request.functions);
  code.append(request.library).append(1, '\0').append(request.profile).append(1, '\0');
  if (code.size() + sizeof(long) > request.spare_bytes) return ENAMETOOLONG;
  // A call that was cut short goes on with the time that it had left.
  const uint64_t call =
      int64_t(registers.rax) == kRestartBlock ? SYS_restart_syscall : registers.orig_rax;
  const uint64_t saved[] = {
      registers.rdi, registers.rsi, registers.rdx, registers.r10,
      registers.r8,  registers.r9,  call,          registers.rip - kSyscallBytes,
      registers.rsp};
  registers.rsp = (registers.rsp - kRedZoneBytes - kFrameBytes) & ~uint64_t{63};
  registers.rip = request.spare_code;
  registers.orig_rax = -1;  // so that the kernel does not make the call again itself
  const bool is_done = write_words(thread, request.spare_code, code.data(), code.size()) &&
                       write_words(thread, registers.rsp + kSavedAt, saved, sizeof saved) &&
                       ptrace(PTRACE_SETREGS, thread, 0, &registers) == 0;
  return is_done ? 0 : errno;
}

}  // namespace

int gputime_inject(int thread, const InjectionRequest* request) {
  if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0)
    return errno;
  // With WNOWAIT, a signal that stopped the thread is still delivered if we are killed now.
  siginfo_t stop{};
  while (waitid(P_PID, thread, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0) {
    if (errno != EINTR) return errno;
  }
  if (stop.si_code != CLD_TRAPPED) return waitpid(thread, nullptr, __WALL), ESRCH;
  const int event = stop.si_status >> 8, signal = stop.si_status & 0xff;
  const int result =
      event == PTRACE_EVENT_STOP && signal == SIGTRAP ? borrow(thread, *request) : EAGAIN;
  ptrace(PTRACE_DETACH, thread, 0, event ? 0 : signal);
  return result;
}

#else

int gputime_inject(int, const InjectionRequest*) { return ENOSYS; }

#endif
