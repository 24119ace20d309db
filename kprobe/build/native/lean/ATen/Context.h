// Every file under lean/ stands in for a header of PyTorch's whose templates g++ would instantiate anew in each
// build, precompiled or not. Each offers a subset of the real one: code that needs more fails to compile, and is
// then built against the real headers.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/Logging.h>
#include <c10/util/irange.h>
