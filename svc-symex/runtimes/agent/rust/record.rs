//! Counts the sites that run, and records the operands of comparisons.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

const MAX_SITES: usize = 1 << 20;
const MAX_PAIRS: usize = 600;
const MAX_PAIRS_A_SITE: u8 = 4;
const MAX_TEXT_BYTES: usize = 200;
/// The variable that names the file to which a test's child process writes its recording.
pub(crate) const CHILD_FILE: &str = "INQUEST_RECORD";
/// The variable that makes a child process record comparisons when it is `true`.
pub(crate) const CHILD_COMPARES: &str = "INQUEST_COMPARISONS";

#[allow(clippy::declare_interior_mutable_const)]
const ZEROES: (AtomicU8, AtomicU32) = (AtomicU8::new(0), AtomicU32::new(0));
/// Entry `i` holds the hit count of site `i`, and the `i`-th site that has run.
static SITES: [(AtomicU8, AtomicU32); MAX_SITES] = [ZEROES; MAX_SITES];
static TOUCHED: AtomicUsize = AtomicUsize::new(0);
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static PAIRS: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[derive(PartialEq, PartialOrd)]
enum Operand<'a> {
    Number(f64),
    Text(&'a str),
}

#[inline(never)]
pub fn hit(site: u32) {
    let counter = &SITES[site as usize].0;
    let count = counter.load(Relaxed);
    counter.store(count.saturating_add(1), Relaxed);
    if count == 0 {
        SITES[TOUCHED.fetch_add(1, Relaxed) % MAX_SITES].1.store(site, Relaxed);
        if !HAS_BEGUN.swap(true, Relaxed) {
            begin_in_child();
        }
    }
}

/// Records a hit of `site`, `site + 1` or `site + 2` if the left operand is less, equal or greater.
///
/// It always returns true, so that it can be joined to the real comparison with `&&`. Trait bounds could change type
/// inference in the project's code, so the operands' types are identified by name.
#[inline(always)]
pub fn compare<A: ?Sized, B: ?Sized>(site: u32, left: &A, right: &B) -> bool {
    let names = (std::any::type_name::<A>(), std::any::type_name::<B>());
    // SAFETY: Each pointer comes from a reference to the type whose name is passed with it.
    unsafe {
        compare_named(site, names.0, left as *const A as *const u8, names.1, right as *const B as *const u8)
    }
}

#[inline(never)]
unsafe fn compare_named(
    site: u32,
    left_type: &str,
    left: *const u8,
    right_type: &str,
    right: *const u8,
) -> bool {
    let Some((left, right)) = operand(left_type, left).zip(operand(right_type, right)) else { return true };
    let outcome = match (&left, left == right) {
        (_, true) => site + 1,
        (Operand::Number(_), _) if left > right => site + 2,
        _ => site,
    };
    hit(outcome);
    if IS_RECORDING.load(Relaxed) && SITES[outcome as usize].0.load(Relaxed) <= MAX_PAIRS_A_SITE {
        let json = |operand| match operand {
            Operand::Number(number) => format!("{number:?}"),
            Operand::Text(text) => quote(text),
        };
        let mut pairs = PAIRS.lock().unwrap_or_else(PoisonError::into_inner);
        if pairs.len() < MAX_PAIRS {
            pairs.push(format!("[{site},{},{}]", json(left), json(right)));
        }
    }
    true
}

/// `at` must point to a value of the type with this name.
unsafe fn operand<'a>(name: &str, at: *const u8) -> Option<Operand<'a>> {
    let text = |text: &'a str| (text.len() <= MAX_TEXT_BYTES).then_some(Operand::Text(text));
    let number = match name {
        "usize" | "u64" => *at.cast::<u64>() as f64,
        "isize" | "i64" => *at.cast::<i64>() as f64,
        "u32" | "char" => f64::from(*at.cast::<u32>()),
        "i32" => f64::from(*at.cast::<i32>()),
        "u16" => f64::from(*at.cast::<u16>()),
        "i16" => f64::from(*at.cast::<i16>()),
        "u8" => f64::from(*at),
        "i8" => f64::from(*at.cast::<i8>()),
        "f64" => *at.cast::<f64>(),
        "f32" => f64::from(*at.cast::<f32>()),
        "&str" => return text(*at.cast::<&str>()),
        "alloc::string::String" => return text(&*at.cast::<String>()),
        // A reference to any type above is a thin pointer. For other references, the first word is read but not used.
        _ => return operand(name.strip_prefix('&')?, *at.cast::<*const u8>()),
    };
    number.is_finite().then_some(Operand::Number(number))
}

/// Writes a JSON string.
pub(crate) fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for letter in text.chars() {
        let _ = match letter {
            '"' | '\\' | '\0'..='\x1f' => write!(out, "\\u{:04x}", u32::from(letter)),
            _ => out.write_char(letter),
        };
    }
    out + "\""
}

/// Resets the recording for a new test.
pub(crate) fn begin(records_pairs: bool) {
    HAS_BEGUN.store(true, Relaxed);
    take();
    IS_RECORDING.store(records_pairs, Relaxed);
}

/// Returns the recording as members of a JSON object, and resets it.
pub(crate) fn take() -> String {
    let pairs = std::mem::take(&mut *PAIRS.lock().unwrap_or_else(PoisonError::into_inner));
    let mut out = format!("\"comparisons\":[{}],\"hits\":[", pairs.join(","));
    for (position, (_, site)) in SITES.iter().take(TOUCHED.swap(0, Relaxed)).enumerate() {
        let site = site.load(Relaxed);
        let comma = if position == 0 { "" } else { "," };
        let _ = write!(out, "{comma}[{site},{}]", SITES[site as usize].0.swap(0, Relaxed));
    }
    out + "]"
}

fn begin_in_child() {
    extern "C" {
        fn atexit(function: extern "C" fn()) -> i32;
    }
    extern "C" fn write_record() {
        let _ = std::env::var_os(CHILD_FILE).map(|file| std::fs::write(PathBuf::from(file), take()));
    }
    IS_RECORDING.store(std::env::var_os(CHILD_COMPARES).is_some_and(|it| it == "true"), Relaxed);
    // SAFETY: The function takes no arguments and is valid for the life of the process.
    unsafe { atexit(write_record) };
}
