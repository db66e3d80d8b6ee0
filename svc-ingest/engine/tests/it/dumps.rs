//! Tests the scrubbing of dumps from processes that really crashed.

use inquest_ingest_engine::scrub;
use inquest_native::{LocalSymbols, testing::Program, unwind};
use memchr::memmem;

use crate::robustness::damaged;

/// A program that copies a secret variable to its stack, and completely fills a buffer that precedes a code pointer.
const KEEPS_SECRETS: &str = r#"
#include <stdlib.h>
#include <string.h>
struct job { char note[24]; int (*run)(int, char **); };
int *volatile target;
__attribute__((noinline)) void keep(char *copy, struct job *job) { __asm__("" :: "r"(copy), "r"(job) : "memory"); *target = 1; }
int main(int count, char **arguments) {
    char copy[64];
    struct job job = { .run = main };
    strcpy(copy, getenv("SHOP_TOKEN"));
    memcpy(job.note, "password=fills-a-buffer!", sizeof job.note);
    keep(copy, &job);
    return count + arguments[0][0];
}
"#;

#[test]
fn a_scrubbed_dump_has_no_secret_and_unwinds_as_before() {
    let program = Program::of_c(KEEPS_SECRETS);
    let mut symbols = LocalSymbols::default();
    symbols.add(&program.path).unwrap();
    let arguments = ["--password", "on-the-line", "ada@example.com", "curl", "-u", "bob:after-a-flag"];
    let environment =
        [("SHOP_TOKEN", "plainlowercasewords"), ("city", "Ouagadougou"), ("PIN", "73x9"), ("LANG", "eo")];
    let secrets = [
        "on-the-line",
        "after-a-flag",
        "ada@example",
        "plainlowercase",
        "Ouagadougou",
        "PIN=73x9",
        "fills-a-buffer",
    ];
    for original in [program.minidump(&arguments, &environment), program.core(&arguments, &environment)] {
        let mut scrubbed = original.clone();
        scrub::dump(&mut scrubbed);
        let holds = |dump: &[u8], text: &str| memmem::find(dump, text.as_bytes()).is_some();
        for secret in secrets {
            assert!(holds(&original, secret) && !holds(&scrubbed, secret), "{secret}");
        }
        assert!(holds(&scrubbed, "LANG=eo") && holds(&scrubbed, "SHOP_TOKEN=*"));

        let pointers = memmem::find_iter(&original, b"fills-a-buffer!").map(|at| at + 15..at + 23);
        let pointers: Vec<_> = pointers
            .filter(|it| original[it.end - 3..it.end - 2] != [0] && original[it.end - 2..it.end] == [0, 0])
            .collect();
        assert!(pointers.iter().any(|pointer| scrubbed[pointer.clone()] == original[pointer.clone()]));

        let [mut before, after] = [&original, &scrubbed].map(|dump| unwind(dump, &symbols).unwrap().trace);
        assert_eq!([&after.frames[0].function, &after.frames[1].function], ["keep", "main"]);
        // Module paths may differ, because they are scrubbed if the test runs in a home directory.
        before
            .frames
            .iter_mut()
            .zip(&after.frames)
            .for_each(|(it, after)| it.module.clone_from(&after.module));
        assert_eq!(before.frames, after.frames);
    }

    let dump = program.minidump(&arguments, &environment);
    for seed in 0..20 {
        let mut cut = [&damaged(seed, &dump[..256])[..], &dump[256..]].concat();
        scrub::dump(&mut cut);
        assert!(memmem::find(&cut, b"Ouagadougou").is_none(), "{seed}");
    }
}
