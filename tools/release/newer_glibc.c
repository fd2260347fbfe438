/* What Debian's archives of LLVM and of the C++ library take from a glibc after 2.28. */
