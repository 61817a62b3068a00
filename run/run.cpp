#include "run/run.hpp"

namespace troupe::run {

void Run::write_files(Disk& disk, const RunRecord& latest) const {
  latest.write(disk, folder);
  disk.replace(folder.job(), bytes_of(job_text));
  const auto keep = [&](const std::filesystem::path& file, const std::string& text) {
    text.empty() ? disk.remove(file) : disk.replace(file, bytes_of(text));
  };
  keep(folder.preparation(), workload->outline().preparation);
  keep(folder.published(), workload->outline().published);
  keep(folder.learnt(), workload->learnt());
}

}  // namespace troupe::run
