#include "backends/gpu/program_cache.h"

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "core/errors.h"

namespace opkiln::gpu {
namespace {

std::string Digest(std::string_view bytes) {
  return Join(std::hex, std::hash<std::string_view>()(bytes));
}

}  // namespace

std::string ProgramCache::Load(const std::string& key) const {
  if (folder_.empty()) return "";
  std::ifstream file(folder_ / Digest(key), std::ios::binary);
  std::string checksum;
  std::ostringstream rest;
  std::getline(file, checksum);
  rest << file.rdbuf();
  const std::string_view contents = rest.view();
  const std::string head = key + '\0';
  return checksum == Digest(contents) && contents.starts_with(head)
             ? std::string(contents.substr(head.size()))
             : "";
}

void ProgramCache::Store(const std::string& key, const std::string& binary) const {
  if (folder_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  std::string draft = folder_ / "draft-XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  close(descriptor);

  const std::string contents = key + '\0' + binary;
  std::ofstream file(draft, std::ios::binary);
  file << Digest(contents) << '\n' << contents;
  file.close();
  if (file) std::filesystem::rename(draft, folder_ / Digest(key), error);
  if (!file || error) std::filesystem::remove(draft, error);
}

}  // namespace opkiln::gpu
