#include "os/linux/file_service.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdio>
#include <cstring>

#include "os/os.hpp"

namespace gputime::os {
namespace {

// The ticket has three parts of this length: the socket's name, which every user can see; a secret
// that shows the launcher who asks; and one that shows us who answers.
constexpr int kPartBytes = 32;
constexpr timeval kPatience{5, 0};

char profile[PATH_MAX], ticket[3 * kPartBytes + 1];

bool connect_to_launcher(Descriptor& line) {
  line.adopt(syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    syscall(SYS_setsockopt, line.number(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  sockaddr_un address{AF_UNIX, {}};
  // With no name the kernel chooses one, to which the launcher can reply.
  if (syscall(SYS_bind, line.number(), &address, sizeof address.sun_family) != 0) return false;
  std::memcpy(address.sun_path + 1, ticket, kPartBytes);
  const size_t bytes = offsetof(sockaddr_un, sun_path) + 1 + kPartBytes;
  return syscall(SYS_connect, line.number(), &address, bytes) == 0;
}

// setuid interrupts every thread, whatever it blocks.
template <class Call>
long uninterrupted(Call call) {
  long result;
  do result = call();
  while (result < 0 && errno == EINTR);
  return result;
}

int receive_answer(Descriptor& line, int own_error, Descriptor* opened) {
  unsigned char answer[kPartBytes + 1];
  iovec content{answer, sizeof answer};
  alignas(cmsghdr) char attachment[CMSG_SPACE(sizeof(int))];
  msghdr message{nullptr, 0, &content, 1, attachment, sizeof attachment, 0};
  const long bytes = uninterrupted(
      [&] { return syscall(SYS_recvmsg, line.number(), &message, MSG_CMSG_CLOEXEC); });
  if (bytes < 0) return own_error;
  Descriptor unwanted;
  Descriptor& file = opened ? *opened : unwanted;
  if (const cmsghdr* head = CMSG_FIRSTHDR(&message); head && head->cmsg_type == SCM_RIGHTS) {
    int number;
    std::memcpy(&number, CMSG_DATA(head), sizeof number);
    file.adopt(number);
  }
  if (bytes != sizeof answer || std::memcmp(answer, ticket + 2 * kPartBytes, kPartBytes) != 0) {
    file.close();
    return own_error;
  }
  const int error = answer[kPartBytes];
  return error || !opened || file.number() >= 0 ? error : EMFILE;
}

}  // namespace

void use_file_service(const char* its_profile, const char* its_ticket) noexcept {
  if (std::strlen(its_ticket) != sizeof ticket - 1) return;
  std::snprintf(profile, sizeof profile, "%s/", its_profile);
  std::memcpy(ticket, its_ticket, sizeof ticket);
}

int ask_launcher(FileRequest request, const char* path, int own_error,
                 Descriptor* opened) noexcept {
  const size_t prefix_bytes = std::strlen(profile);
  if (!*ticket || std::strncmp(path, profile, prefix_bytes) != 0) return own_error;
  char question[512];
  const size_t bytes = std::snprintf(question, sizeof question, "%.*s%c%s", kPartBytes,
                                     ticket + kPartBytes, char(request), path + prefix_bytes);
  Descriptor line;
  if (bytes >= sizeof question || !connect_to_launcher(line)) return own_error;
  const long sent = uninterrupted([&] {
    return syscall(SYS_sendto, line.number(), question, bytes, MSG_NOSIGNAL, nullptr, 0);
  });
  return sent < 0 ? own_error : receive_answer(line, own_error, opened);
}

}  // namespace gputime::os
