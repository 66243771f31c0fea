// assert is built in. As in C, each #include of this file looks at NDEBUG again.
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#define __cx_assert_is_off
#elif defined(__cx_assert_is_off)
#undef __cx_assert_is_off
#undef assert
#define assert(test) ((test) ? (void)0 : __assertfail(#test, __FILE__, __LINE__, __PRETTY_FUNCTION__, 1))
#endif
