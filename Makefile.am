AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/lib -I$(srcdir)/daemon \
	$(JANSSON_CFLAGS) $(CURL_CFLAGS) $(EVENT_CFLAGS) $(OPENSSL_CFLAGS) $(PQ_CFLAGS) \
	$(SQLITE_CFLAGS) $(YAML_CFLAGS) $(ISAL_CFLAGS) $(CMOCKA_CFLAGS)
# The assembler's include path is where EMBED finds its files.
AM_CFLAGS = $(SYNCD_CFLAGS) -Wa,-I$(srcdir)
ARFLAGS = cr
AM_LDFLAGS = -pie $(SYNCD_LDFLAGS)

# All of syncd but its commands is in archives, which the unit tests link too.
noinst_LIBRARIES = libcommon.a libsyncd.a libdaemon.a
libdaemon_a_SOURCES =
libcommon_a_SOURCES =
libsyncd_a_SOURCES =
COMMON_LIBS = libcommon.a $(JANSSON_LIBS) $(YAML_LIBS) -lm
ENGINE_LIBS = libsyncd.a $(COMMON_LIBS) $(CURL_LIBS) $(OPENSSL_LIBS) $(PQ_LIBS) $(SQLITE_LIBS) \
	$(WSLAY_LIBS) $(ISAL_LIBS)
LDADD = libdaemon.a $(ENGINE_LIBS) $(EVENT_LIBS)
TEST_LIBS = $(LDADD) $(CMOCKA_LIBS)
# The flags are set there, and the shared library cannot link an object that has older ones.
$(libcommon_a_OBJECTS) $(libsyncd_a_OBJECTS): $(srcdir)/configure.ac

bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
EXTRA_DIST =
CLEANFILES =
TESTS = $(check_PROGRAMS)

# Whole folders, so that a new page or test cannot be forgotten.
EXTRA_DIST += .clang-format .clang-tidy CHANGELOG.md CONTRIBUTING.md contrib debian dev docs
EXTRA_DIST += scripts setup.cfg tests
# Not all of web/, where npm puts what it fetches.
EXTRA_DIST += web/.npmrc web/eslint.config.js web/package.json web/package-lock.json \
	web/tsconfig.json web/explorer

# A build inside the sources, or a test run, leaves its own files in those folders.
dist-hook:
	cd $(distdir) && find tests \( -name __pycache__ -o -name .deps -o -name .dirstamp \
		-o -name '*.o' -o -name '*.log' -o -name '*.trs' \) -prune -exec rm -rf {} + && \
		rm -f $(check_PROGRAMS) $(noinst_PROGRAMS)

include common/Makemodule.am
include contrib/Makemodule.am
include ctl/Makemodule.am
include daemon/Makemodule.am
include daemon/api/Makemodule.am
include daemon/fleet/Makemodule.am
include daemon/http/Makemodule.am
include daemon/pipeline/Makemodule.am
include daemon/scheduler/Makemodule.am
include daemon/store/Makemodule.am
include daemon/worker/Makemodule.am
include docs/Makemodule.am
include lib/aws/Makemodule.am
include lib/connectors/Makemodule.am
include lib/connectors/exec/Makemodule.am
include lib/connectors/postgres/Makemodule.am
include lib/connectors/sheets/Makemodule.am
include lib/connectors/sqlite/Makemodule.am
include lib/connectors/stripe/Makemodule.am
include lib/driver/Makemodule.am
include lib/engine/Makemodule.am
include lib/export/Makemodule.am
include lib/pg/Makemodule.am
include lib/public/Makemodule.am
include lib/sql/Makemodule.am
include man/Makemodule.am
include migrations/Makemodule.am
include tests/bench/Makemodule.am
include tests/coverage/Makemodule.am
include tests/fuzz/Makemodule.am
include tests/unit/Makemodule.am
include web/Makemodule.am
include workflows/Makemodule.am
