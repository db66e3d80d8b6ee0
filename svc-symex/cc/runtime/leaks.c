/* The link makes this LeakSanitizer's off switch when INQUEST_SANITIZE added the sanitizer. */

__attribute__((visibility("default"))) int __inquest_ignore_leaks(void) { return 1; }
