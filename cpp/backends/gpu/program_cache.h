// Compiled programs on disk. Nothing that goes wrong here is an error: it only costs a build.
#pragma once

#include <filesystem>
#include <string>

namespace opkiln::gpu {

// A file is named by the hash of its key. It holds a checksum, the whole key, and the binary.
class ProgramCache {
 public:
  // An empty path keeps nothing.
  explicit ProgramCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Empty if there is none, or if the file is damaged.
  std::string Load(const std::string& key) const;
  // Other processes see all of the file or none of it.
  void Store(const std::string& key, const std::string& binary) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace opkiln::gpu
