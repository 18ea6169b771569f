// GCC and Clang give this function of fmt 9 different names, and Debian's libfmt has only GCC's.
#include <fmt/format.h>

#if FMT_VERSION / 10000 == 9
namespace fmt {
template void detail::vformat_to<char>(detail::buffer<char>&, string_view, format_args,
                                       detail::locale_ref);
}
#endif
