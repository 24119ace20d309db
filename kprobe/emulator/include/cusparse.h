#pragma once
#include <kpemu/absent_library.h>
