// The built-in vector types, with a GPU's alignments.
#pragma once
#include <kpemu/abi.h>

#define KPEMU_VECTORS_BUT_3(name, T)                                                 \
  struct name##1 { T x; };                                                           \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                 \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };      \
  KPEMU_INLINE name##1 make_##name##1(T x) { return {x}; }                           \
  KPEMU_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
  KPEMU_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }           \
  KPEMU_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define KPEMU_VECTORS(name, T)   \
  struct name##3 { T x, y, z; }; \
  KPEMU_VECTORS_BUT_3(name, T)

KPEMU_VECTORS(char, signed char)
KPEMU_VECTORS(uchar, unsigned char)
KPEMU_VECTORS(short, short)
KPEMU_VECTORS(ushort, unsigned short)
KPEMU_VECTORS(int, int)
KPEMU_VECTORS_BUT_3(uint, unsigned)
KPEMU_VECTORS(long, long)
KPEMU_VECTORS(ulong, unsigned long)
KPEMU_VECTORS(longlong, long long)
KPEMU_VECTORS(ulonglong, unsigned long long)
KPEMU_VECTORS(float, float)
KPEMU_VECTORS(double, double)
