//! Tests of the readers, on traces of real tools and on the forms in which people pass them on.

mod formats;
mod paths;
mod real_tools;
mod robustness;

use inquest_stacktrace::{Trace, parse};

pub(crate) const ASAN: &str = r"=================================================================
==811==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010 at pc 0x55d1 bp 0x7ffc sp 0x7ff8
READ of size 1 at 0x602000000010 thread T0
    #0 0x55d1a0 in row_total /home/dev/my shop (old)/src/row.c:41:12
    #1 0x55d2b0 in main src/main.c:9
    #2 0x7f3c10 in _start (/opt/my shop (old)/shop+0x1150) (BuildId: 7649c26b)

0x602000000010 is located 0 bytes inside of 4-byte region [0x602000000010,0x602000000014)
freed by thread T0 here:
    #0 0x7f3c20 in free (/usr/lib/libasan.so.8+0xb76a8)
    #1 0x55d3c0 in row_drop src/row.c:20

previously allocated by thread T0 here:
    #0 0x7f3c30 in malloc (/usr/lib/libasan.so.8+0xb89cf)

SUMMARY: AddressSanitizer: heap-use-after-free src/row.c:41:12 in row_total
";

pub(crate) const GDB: &str = "Program received signal SIGFPE, Arithmetic exception.
#0  0x0000555555555131 in share (total=10, label=0x4006 \"a) at b:1\",
    parts=0) at C:\\work\\my shop\\share.c:3
\tat = 4
#1  0x00007ffff7dfc472 in Shop::Till<int>::close(char const*, void (*)(int)) const ()
   from /usr/lib/libshop.so.2
No symbol table info available.
#2  0x0000555555555160 in ?? ()
#3  main () at main.c:8
";

pub(crate) const PYTHON: &str = r#"Traceback (most recent call last):
  File "/srv/my shop (old)/cart.py", line 12, in total
    return price(item)
           ^^^^^^^^^^^
  File "/srv/my shop (old)/price.py", line 3, in price
    return table[item]
           ~~~~~^^^^^^
KeyError: 'pear'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/srv/my shop (old)/main.py", line 5, in <module>
    total(cart)
shop.errors.Unpriced: no price for item 7
"#;

pub(crate) const JAVA: &str = "Exception in thread \"main\" shop.CheckoutException: order 17 failed
\tat shop.Checkout.run(Checkout.java:30)
\tat app//shop.Main.main(Main.java:8)
\tSuppressed: java.io.IOException: close
\t\tat shop.Till.close(Till.java:5)
\t\t... 1 more
\tCaused by: java.lang.IllegalStateException: jammed
\t\tat shop.Drawer.shut(Drawer.java:6)
\t\t... 2 more
Caused by: java.lang.NullPointerException: no price
\tat java.base/java.util.Objects.requireNonNull(Objects.java:233)
\tat shop.Checkout.run(Checkout.java:28) ~[shop-1.2.jar:1.2]
\t... 1 more
";

pub(crate) const SAMPLES: [&str; 4] = [ASAN, GDB, PYTHON, JAVA];

/// The kind, then a line for each frame.
pub(crate) fn outline(trace: &Trace) -> Vec<String> {
    [trace.kind.clone()].into_iter().chain(trace.frames.iter().map(ToString::to_string)).collect()
}

#[track_caller]
pub(crate) fn check(text: &str, expected: &[&str]) {
    assert_eq!(outline(&parse(text).unwrap()), expected, "in:\n{text}");
}
