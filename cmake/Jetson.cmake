# The toolchain of scripts/build-jetson, which fills the folder $TARE_JETSON.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

set(toolchain $ENV{TARE_JETSON}/toolchain)
set(CMAKE_C_COMPILER ${toolchain}/bin/aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/aarch64-conda-linux-gnu-g++)

# Debian's arm64 packages are unpacked in root/. The C library is not among them: it is the
# compiler's own, and much older.
set(CMAKE_FIND_ROOT_PATH $ENV{TARE_JETSON}/root)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(includes ${CMAKE_FIND_ROOT_PATH}/usr/include)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${includes} ${includes}/${CMAKE_LIBRARY_ARCHITECTURE})
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_FIND_ROOT_PATH})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_FIND_ROOT_PATH}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pkgconfig)

# JetPack 4's libstdc++ is GCC 8's, so each file holds its own and keeps it to itself.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL \
-Wl,--as-needed -Wl,--allow-shlib-undefined")
endforeach()
