AC_PREREQ([2.69])
AC_INIT([syncd], [0.2.0])
AC_CONFIG_SRCDIR([daemon/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

# What sets each lower bound: glibc, arc4random; jansson, json_object_getn; libcurl,
# curl_easy_header; SQLite, ->> and unixepoch. debian/control repeats the versions.
AC_CHECK_FUNC([arc4random], [], [AC_MSG_ERROR([syncd needs glibc 2.36 or later])])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.14])
PKG_CHECK_MODULES([YAML], [yaml-0.1 >= 0.2.5])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.84])
PKG_CHECK_MODULES([EVENT], [libevent >= 2.1.12 libevent_pthreads libevent_openssl])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 3.0])
PKG_CHECK_MODULES([PQ], [libpq >= 14])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.38])
PKG_CHECK_MODULES([ISAL], [libisal >= 2.30])
# wslay comes with no pkg-config file.
AC_CHECK_LIB([wslay], [wslay_event_context_client_init], [AC_SUBST([WSLAY_LIBS], [-lwslay])],
             [AC_MSG_ERROR([wslay is missing; on Debian, install libwslay-dev])])
PKG_CHECK_MODULES([CMOCKA], [cmocka >= 1.1.4], [],
                  [AC_MSG_WARN([cmocka is missing, so "make check" will not build])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AC_ARG_ENABLE([crash-points],
              [AS_HELP_STRING([--enable-crash-points], [let tests stop syncd at each commit])])
AM_CONDITIONAL([CRASH_POINTS], [test "$enable_crash_points" = yes])
AM_COND_IF([CRASH_POINTS], [AC_DEFINE([CRASH_POINTS], [1], [Tests can stop syncd at each commit.])])
AC_ARG_ENABLE([coverage], [AS_HELP_STRING([--enable-coverage], [count the lines that run])])
AC_ARG_ENABLE([libfuzzer], [AS_HELP_STRING([--enable-libfuzzer], [link the fuzzer; needs clang])])
AM_CONDITIONAL([COVERAGE], [test "$enable_coverage" = yes])
AM_CONDITIONAL([LIBFUZZER], [test "$enable_libfuzzer" = yes])

SYNCD_CFLAGS="-std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral"
SYNCD_CFLAGS="$SYNCD_CFLAGS -Wstrict-prototypes -Wmissing-prototypes -Wvla"
# One set of objects serves the programs and the shared library, and inlines as with -fPIE.
SYNCD_CFLAGS="$SYNCD_CFLAGS -fPIC -fno-semantic-interposition"
SYNCD_CFLAGS="$SYNCD_CFLAGS -fstack-protector-strong -fstack-clash-protection"
SYNCD_LDFLAGS="-Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed"
AS_IF([test "$enable_werror" = yes], [SYNCD_CFLAGS="$SYNCD_CFLAGS -Werror"])
# ASan replaces the functions that _FORTIFY_SOURCE would bypass.
AS_IF([test "$enable_sanitizers" = yes],
      [SYNCD_CFLAGS="$SYNCD_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
       SYNCD_CFLAGS="$SYNCD_CFLAGS -fno-omit-frame-pointer"],
      [SYNCD_CFLAGS="$SYNCD_CFLAGS -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])
AS_IF([test "$enable_coverage" = yes],
      [SYNCD_CFLAGS="$SYNCD_CFLAGS --coverage -fprofile-update=atomic -U_FORTIFY_SOURCE"])
AS_IF([test "$enable_libfuzzer" = yes],
      [SYNCD_CFLAGS="$SYNCD_CFLAGS -fsanitize=fuzzer-no-link -Qunused-arguments"])
AC_SUBST([SYNCD_CFLAGS])
AC_SUBST([SYNCD_LDFLAGS])

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
