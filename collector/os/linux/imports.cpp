// Redirects a library's calls to another library, through its global offset table.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "os/os.hpp"

namespace gputime::os {
namespace {

struct Redirection {
  const std::string& path;
  const char* name;
  void* replacement;
  bool is_done = false;
};

const ElfW(Phdr) * segment(const dl_phdr_info& module, uint32_t type) {
  for (int place = 0; place < module.dlpi_phnum; ++place) {
    if (module.dlpi_phdr[place].p_type == type) return &module.dlpi_phdr[place];
  }
  return nullptr;
}

uintptr_t dynamic_value(const dl_phdr_info& module, int64_t tag) {
  const ElfW(Phdr)* const dynamic = segment(module, PT_DYNAMIC);
  if (!dynamic) return 0;
  for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(module.dlpi_addr + dynamic->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// glibc adds the load address to these entries, and other loaders do not.
template <class Entry>
const Entry* dynamic_table(const dl_phdr_info& module, int64_t tag) {
  const uintptr_t value = dynamic_value(module, tag);
  return reinterpret_cast<const Entry*>(value && value < module.dlpi_addr ? value + module.dlpi_addr
                                                                          : value);
}

bool overwrite(const dl_phdr_info& module, uintptr_t slot, void* value) {
  const uintptr_t page_bytes = sysconf(_SC_PAGESIZE), page_mask = ~(page_bytes - 1);
  const ElfW(Phdr)* const relro = segment(module, PT_GNU_RELRO);
  const uintptr_t start = relro ? module.dlpi_addr + relro->p_vaddr : 0;
  // The loader protects only whole pages.
  const bool is_protected =
      relro && slot >= (start & page_mask) && slot < ((start + relro->p_memsz) & page_mask);
  void* const page = reinterpret_cast<void*>(slot & page_mask);
  if (is_protected && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(reinterpret_cast<void**>(slot), value, __ATOMIC_RELEASE);
  if (is_protected) mprotect(page, page_bytes, PROT_READ);
  return true;
}

int redirect_in(dl_phdr_info* module, size_t, void* data) {
  Redirection& wanted = *static_cast<Redirection*>(data);
  if (wanted.path != module->dlpi_name) return 0;
  const auto* const symbols = dynamic_table<ElfW(Sym)>(*module, DT_SYMTAB);
  const auto* const names = dynamic_table<char>(*module, DT_STRTAB);
  // A library that was built with -fno-plt has its calls in the second table.
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* const relocations = dynamic_table<ElfW(Rela)>(*module, table);
    const size_t count = dynamic_value(*module, size) / sizeof *relocations;
    for (size_t place = 0; symbols && names && relocations && place < count; ++place) {
      const ElfW(Rela) & relocation = relocations[place];
      if (std::strcmp(names + symbols[ELF64_R_SYM(relocation.r_info)].st_name, wanted.name) == 0) {
        wanted.is_done |=
            overwrite(*module, module->dlpi_addr + relocation.r_offset, wanted.replacement);
      }
    }
  }
  return 1;
}

}  // namespace

bool redirect_import(const std::string& library_path, const char* name, void* replacement) {
  Redirection wanted{library_path, name, replacement};
  dl_iterate_phdr(redirect_in, &wanted);
  return wanted.is_done;
}

}  // namespace gputime::os
