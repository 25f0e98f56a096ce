#include "elf_file.hpp"

#include <elf.h>

#include <cstring>
#include <fstream>
#include <string_view>
#include <vector>

#include "remote_memory.hpp"

namespace gputime {
namespace {

constexpr uint64_t kLargestTableBytes = 16 << 20;

template <class Entry>
std::vector<Entry> read_table(std::ifstream& file, uint64_t offset, uint64_t bytes) {
  std::vector<Entry> entries(bytes <= kLargestTableBytes ? bytes / sizeof(Entry) : 0);
  file.seekg(offset).read(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry));
  return file ? entries : std::vector<Entry>{};
}

}  // namespace

uint64_t load_bias(pid_t pid, const Mapping& first) {
  Elf64_Ehdr header{};
  read_remote(pid, first.start, &header, sizeof header);
  return header.e_type == ET_EXEC ? 0 : first.start;
}

std::map<std::string, uint64_t> python_symbols(const std::string& path) {
  std::map<std::string, uint64_t> found;
  std::ifstream file(path, std::ios::binary);
  const auto header = read_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG "\2", SELFMAG + 1)) return found;
  const auto sections =
      read_table<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections.size()) continue;
    const Elf64_Shdr& strings = sections[section.sh_link];
    auto names = read_table<char>(file, strings.sh_offset, strings.sh_size);
    names.push_back(0);
    for (const Elf64_Sym& symbol :
         read_table<Elf64_Sym>(file, section.sh_offset, section.sh_size)) {
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size()) continue;
      const std::string_view name = &names[symbol.st_name];
      if (name.find("Py") < 2) found.emplace(name, symbol.st_value);
    }
  }
  return found;
}

}  // namespace gputime
