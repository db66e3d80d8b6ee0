/* Disables LeakSanitizer. The link aliases `__lsan_is_turned_off` to this function when INQUEST_SANITIZE added the
 * sanitizer. */

__attribute__((visibility("default"))) int __inquest_ignore_leaks(void) { return 1; }
