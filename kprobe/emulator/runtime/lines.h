// Which lines of the kernels have been reached, kept until Python takes them.
#pragma once
#include <string>

namespace kpemu {

// `site` is encoded as a fault's is.
void note_line(std::string site, bool has_run);

}  // namespace kpemu
