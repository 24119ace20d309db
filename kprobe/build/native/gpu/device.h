// Lets the device half keep its `using namespace` lines, and find c10's types under their other names.
#pragma once

namespace c10 {}
namespace at { using namespace c10; }
namespace torch { using namespace at; }
