// The references to an exception are counted inside the prebuilt C++ runtime, where ThreadSanitizer cannot see. So it
// takes the last owner's destruction of an exception for a race with the others' use of it.
#ifdef __SANITIZE_THREAD__
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:__gxx_dependent_exception_cleanup\n";
}
#endif
