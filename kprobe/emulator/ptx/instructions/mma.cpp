// A warp's matrix products. Of A and of the accumulator, the tiles go down first; of B, they go along k first.
#include "shapes.h"

namespace kpemu::ptx {
namespace {

constexpr unsigned kMaxStrips = 4;

// Its rows are D, and then A, B and C from the places that are noted here.
struct Product {
  Shape shape;
  Type left, right;
  Accumulation accumulation;
  unsigned first_of_a, first_of_b, first_of_c;
};

Flow multiply_tiles(Warp& warp, const Instruction& instruction, Lanes active) {
  require_whole_warp(active, instruction);
  const Product& product = instruction.as<Product>();
  const unsigned down = product.shape.m / kTileLines, across = product.shape.n / kTileLines, deep = product.shape.k / tile_depth(product.left);
  Strip left[kMaxStrips], right[kMaxStrips];
  for (unsigned k = 0; k < deep; ++k) {
    for (unsigned m = 0; m < down; ++m) widen_left(left[m], k, product.left, warp.row(instruction, product.first_of_a + k * down + m));
    for (unsigned n = 0; n < across; ++n) widen_right(right[n], k, product.right, warp.row(instruction, product.first_of_b + n * deep + k));
  }
  const unsigned old_rows = Accumulation::rows_of(product.accumulation.from), new_rows = Accumulation::rows_of(product.accumulation.to);
  for (unsigned n = 0, tile = 0; n < across; ++n) {
    for (unsigned m = 0; m < down; ++m, ++tile) {
      TileProduct sums;
      multiply(left[m], right[n], product.left, deep, sums);
      const Row* old[] = {&warp.row(instruction, product.first_of_c + tile * old_rows), &warp.row(instruction, product.first_of_c + (tile + 1) * old_rows - 1)};
      Row* sum[] = {&warp.row(instruction, tile * new_rows), &warp.row(instruction, (tile + 1) * new_rows - 1)};
      product.accumulation.add(sums, old, sum);
    }
  }
  return Flow::next;
}

// A tile of doubles has four to a line, and takes two rows.
Flow multiply_doubles(Warp& warp, const Instruction& instruction, Lanes active) {
  require_whole_warp(active, instruction);
  const Product& product = instruction.as<Product>();
  const auto value = [&](unsigned first, unsigned tile, unsigned lane) { return std::bit_cast<double>(warp.wide(instruction, first + 2 * tile, lane)); };
  const unsigned down = product.shape.m / kTileLines;
  for (unsigned element = 0; element < 2 * down; ++element) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      double sum = value(product.first_of_c, element, lane);
      for (unsigned k = 0; k < product.shape.k; ++k) {
        const unsigned column = lane % 4 * 2 + element % 2;
        sum = std::fma(value(product.first_of_a, k / 4 * down + element / 2, lane / 4 * 4 + k % 4), value(product.first_of_b, k / 4, column * 4 + k % 4), sum);
      }
      warp.row(instruction, 2 * element).lane[lane] = std::bit_cast<uint64_t>(sum);
      warp.row(instruction, 2 * element + 1).lane[lane] = std::bit_cast<uint64_t>(sum) >> 32;
    }
  }
  return work::steps += 32 * down * product.shape.k, Flow::next;
}

void emit_product(Decoder& d, Shape shape, Type left, Type right, Accumulation accumulation) {
  const bool is_double = left == Type::f64, swaps = shape.is_transposed_by_wmma();
  if (swaps) shape = shape.transposed(), std::swap(left, right);
  const auto rows_of = [&](size_t index, Type type) { return d.rows(d.operand(index), type == Type::f32 || is_double ? type : Type::b32); };
  const Rows sums = rows_of(0, accumulation.to), a = rows_of(1 + swaps, left), b = rows_of(2 - swaps, right), c = rows_of(3, accumulation.from);
  if (is_double) {
    if (shape.n != kTileLines) d.refuse();
  } else {
    if (!is_tile_element(left) || !is_tile_element(right) || bits_of(left) != bits_of(right)) d.refuse();
    const unsigned deep = shape.k / tile_depth(left), tiles = shape.m * shape.n / (kTileLines * kTileLines);
    if (!deep || deep > kMaxTilesDeep || a.size() < shape.m / kTileLines * deep || b.size() < shape.n / kTileLines * deep) d.refuse();
    if (sums.size() != tiles * Accumulation::rows_of(accumulation.to) || c.size() != tiles * Accumulation::rows_of(accumulation.from)) d.refuse();
  }
  const unsigned first_of_a = sums.size(), first_of_b = first_of_a + a.size(), first_of_c = first_of_b + b.size();
  Rows sources = a;
  sources.insert(sources.end(), b.begin(), b.end());
  sources.insert(sources.end(), c.begin(), c.end());
  d.emit(is_double ? &multiply_doubles : &multiply_tiles, Product{shape, left, right, accumulation, first_of_a, first_of_b, first_of_c}, sums, sources);
}

void decode_mma(Decoder& d) {
  if (!d.take("row") || !d.take("col")) d.refuse();
  const Shape shape = take_shape(d);
  d.ignore({"kind::f8f6f4", "rn"});
  emit_product(d, shape, d.type(1), d.type(2), {d.type(3), d.type(0), d.take("satfinite")});
}

// The fragments were loaded in this layout, whichever the matrices had in memory.
void decode_wmma(Decoder& d) {
  d.ignore({"row", "col", "rn"});
  const Shape shape = take_shape(d);
  const bool names_operands = d.type_count() == 4;
  emit_product(d, shape, names_operands ? d.type(1) : Type::f16, names_operands ? d.type(2) : Type::f16, {d.type(d.type_count() - 1), d.type(0), d.take("satfinite")});
}

const Definitions kDefinitions{
    {"mma", Domain::any, &decode_mma},
    {"wmma.mma", Domain::any, &decode_wmma},
};

}  // namespace
}  // namespace kpemu::ptx
