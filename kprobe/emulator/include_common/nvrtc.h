// The emulator runs no machine code, and a module loads from PTX just as well.
#pragma once
#include_next <nvrtc.h>

#define nvrtcGetCUBINSize nvrtcGetPTXSize
#define nvrtcGetCUBIN nvrtcGetPTX
