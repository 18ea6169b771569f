// "bitcast". Attribute: the "signature" of ops::BitCast.
#include <cstring>

#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void bitcast(const Invocation& call) {
  call.expect_views(1);
  const Tensor& x = call.input(0);
  const auto from = static_cast<DataType>(call.integer("signature", 0, 0, kTypeCount - 1));
  const auto to = static_cast<DataType>(call.integer("signature", 1, 0, kTypeCount - 1));
  call.expect(x.shape == call.output().shape, "an output of its input's shape");

  const auto bits_at = [&](int64_t offset) {
    int64_t bits = 0;
    with_element_type(from, [&]<class Element>(Element) {
      const Element element = is_float(from) ? narrowed<Element>(read<double>(x, offset))
                                             : narrowed<Element>(read<int64_t>(x, offset));
      std::memcpy(&bits, &element, sizeof element);
    });
    return bits;
  };
  with_wide_type(to, [&]<class T>(T) {
    generate<T>(call, 10, [&](Stretch stretch) {
      return [&, stretch](const PerAxis& position, T* results) {
        for (int64_t i = 0; i < stretch.count; ++i) {
          int64_t bits = bits_at(x.offset(position) + i * x.strides[stretch.axis]);
          read_row(Tensor{.data = reinterpret_cast<std::byte*>(&bits), .type = to}, 0, 0, 1,
                   results + i);
        }
      };
    });
  });
}

}  // namespace tare::cpu
