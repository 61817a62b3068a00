/// OpenSSL is not built with the sanitizer, which therefore sees its calls of malloc and memcmp, but not the atomic
/// operations that order them: its table of names is read without a lock. All that our own code touches is checked.
extern "C" const char* __tsan_default_suppressions() {  // NOLINT(bugprone-reserved-identifier, readability-*)
  return "called_from_lib:libcrypto.so\ncalled_from_lib:libssl.so\n";
}
