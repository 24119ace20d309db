// Moves of whole tiles: `ldmatrix`, `stmatrix`, `movmatrix`, and the loads and stores of WMMA.
#include "mbarrier.h"
#include "shapes.h"

namespace kpemu::ptx {
namespace {

constexpr size_t kLineBytes = 16;

struct TileMove {
  StateSpace space;
  bool transposes;
};

// Its rows are the tiles, and two for the address. Lane 8t + i gives that of line i of tile t.
template <Direction kDirection>
Flow move_tiles(Warp& warp, const Instruction& instruction, Lanes active) {
  require_whole_warp(active, instruction);
  const auto [space, transposes] = instruction.as<TileMove>();
  const unsigned count = instruction.operand_count - 2;
  Row tiles[4];
  for (unsigned index = 0; kDirection == Direction::write && index < count; ++index) {
    tiles[index] = transposes ? transposed(warp.row(instruction, index)) : warp.row(instruction, index);
  }
  for (unsigned lane = 0; lane < count * kTileLines; ++lane) {
    warp.enter(lane);
    char* line = reinterpret_cast<char*>(tiles) + lane * kLineBytes;
    const Place place = locate(warp, space, warp.wide(instruction, count, lane) + instruction.immediate, kLineBytes, kDirection, instruction.pc);
    if (kDirection == Direction::write) write(place, line, kLineBytes, order.stamp(Mode::plain, instruction.pc));
    else std::memcpy(line, read(place, kLineBytes, order.stamp(Mode::plain, instruction.pc)), kLineBytes);
  }
  for (unsigned index = 0; kDirection == Direction::read && index < count; ++index) {
    assign(warp.row(instruction, index), transposes ? transposed(tiles[index]) : tiles[index], kAllLanes);
  }
  warp.note_access();
  warp.synchronise();
  return work::steps += 2 * count * kTileLines, Flow::next;
}

template <Direction kDirection>
void decode_tile_move(Decoder& d) {
  constexpr bool kLoads = kDirection == Direction::read;
  const Shape shape = take_shape(d);
  d.ignore({"x1", "x2", "x4"});
  Rows tiles = d.rows(d.operand(!kLoads), Type::b32);
  if (shape.m != kTileLines || shape.n != kTileLines || d.type() != Type::b16 || tiles.size() > 4) d.refuse();
  const Address address = d.address(d.operand(kLoads), d.take_space());
  Rows sources = kLoads ? Rows{} : tiles;
  sources.insert(sources.end(), {address.base.low, address.base.high});
  d.emit(&move_tiles<kDirection>, TileMove{address.space, d.take("trans")}, kLoads ? tiles : Rows{}, sources).immediate = address.offset;
}

Flow transpose(Warp& warp, const Instruction& instruction, Lanes active) {
  require_whole_warp(active, instruction);
  return assign(warp.row(instruction, 0), transposed(warp.row(instruction, 1)), active), Flow::next;
}

void decode_transpose(Decoder& d) {
  take_shape(d);
  d.take("trans");
  d.emit(&transpose, {d.value(0).low}, {d.value(1).low});
}

// A fragment's layout is meant to be opaque, but kernels rely on it. This is the one that `mma` has.
struct Fragment {
  enum Role { left, right, accumulator } role;
  StateSpace space;
  unsigned element_bytes, lines, length;  // The lines of B are its columns.
  bool lines_are_contiguous;

  // Where a register's first element lies, for lane 0. Registers past the matrix repeat it.
  std::pair<unsigned, unsigned> corner(unsigned index) const {
    const unsigned down = lines / kTileLines, per_word = 4 / element_bytes;
    if (role == accumulator) {
      const unsigned rows = element_bytes / 2;
      return {index / rows % down * kTileLines, index / rows / down * kTileLines + index % rows};
    }
    const unsigned deep = length / (4 * per_word), tile = index % (down * deep);
    return role == left ? std::pair{tile % down * kTileLines, tile / down * 4 * per_word} : std::pair{tile / deep * kTileLines, tile % deep * 4 * per_word};
  }
};

// Its rows are the fragment's, two for the address, and the stride in elements.
template <Direction kDirection>
Flow move_fragment(Warp& warp, const Instruction& instruction, Lanes active) {
  require_whole_warp(active, instruction);
  const Fragment& fragment = instruction.as<Fragment>();
  const unsigned count = instruction.operand_count - 3, lane_step = fragment.role == Fragment::accumulator ? 2 : 4 / fragment.element_bytes;
  const size_t piece = fragment.lines_are_contiguous ? 4 : fragment.element_bytes;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    warp.enter(lane);
    const uint64_t base = warp.wide(instruction, count, lane) + instruction.immediate, stride = warp.row(instruction, count + 2).lane[lane];
    for (unsigned index = 0; index < count; ++index) {
      const auto [first_line, first_position] = fragment.corner(index);
      char* word = reinterpret_cast<char*>(&warp.row(instruction, index).lane[lane]);
      for (size_t byte = 0; byte < 4; byte += piece) {
        const uint64_t line = first_line + lane / 4, position = first_position + lane % 4 * lane_step + byte / fragment.element_bytes;
        const uint64_t element = fragment.lines_are_contiguous ? line * stride + position : position * stride + line;
        const Place place = locate(warp, fragment.space, base + element * fragment.element_bytes, piece, kDirection, instruction.pc);
        if (kDirection == Direction::write) write(place, word + byte, piece, order.stamp(Mode::plain, instruction.pc));
        else std::memcpy(word + byte, read(place, piece, order.stamp(Mode::plain, instruction.pc)), piece);
      }
    }
  }
  warp.note_access();
  warp.synchronise();
  return work::steps += 2 * count * kWarpSize, Flow::next;
}

template <Direction kDirection>
void decode_fragment_move(Decoder& d) {
  constexpr bool kLoads = kDirection == Direction::read;
  auto role = Fragment::Role(std::min(2u, unsigned(d.take_one_of({"a", "b", "c", "d"}))));
  bool is_row_major = d.take_one_of({"row", "col"}) == 0;
  Shape shape = take_shape(d);
  if (shape.is_transposed_by_wmma()) {
    shape = shape.transposed(), is_row_major = !is_row_major;
    if (role != Fragment::accumulator) role = role == Fragment::left ? Fragment::right : Fragment::left;
  }
  if (bits_of(d.type()) < 8 || bits_of(d.type()) > 32) d.refuse();
  const Address address = d.address(d.operand(kLoads), d.take_space());
  const Fragment fragment{role, address.space, bits_of(d.type()) / 8, role == Fragment::right ? shape.n : shape.m,
                          role == Fragment::accumulator ? shape.n : shape.k, is_row_major != (role == Fragment::right)};
  const Value stride = d.operand_count() > 2 ? d.value(2) : d.constant(fragment.lines_are_contiguous ? fragment.length : fragment.lines);
  const Rows registers = d.rows(d.operand(!kLoads), d.type() == Type::f32 ? Type::f32 : Type::b32);
  Rows sources = kLoads ? Rows{} : registers;
  sources.insert(sources.end(), {address.base.low, address.base.high, stride.low});
  d.emit(&move_fragment<kDirection>, fragment, kLoads ? registers : Rows{}, sources).immediate = address.offset;
}

const Definitions kDefinitions{
    {"ldmatrix", Domain::any, &decode_tile_move<Direction::read>},
    {"stmatrix", Domain::any, &decode_tile_move<Direction::write>},
    {"movmatrix", Domain::any, &decode_transpose},
    {"wmma.load", Domain::any, &decode_fragment_move<Direction::read>},
    {"wmma.store", Domain::any, &decode_fragment_move<Direction::write>},
};

}  // namespace
}  // namespace kpemu::ptx
