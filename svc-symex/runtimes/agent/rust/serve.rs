//! Responds to requests on descriptor 3.
//!
//! A request is a line with space-separated fields: the test's number, whether to record comparisons, the timeout and
//! the wait for remaining threads in milliseconds, and each literal in hexadecimal. The response is a line of JSON.

use std::backtrace::Backtrace;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::io::FromRawFd;
use std::sync::{Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use crate::{literals, record, threads};

/// Each panic of the running test, as Rust would print it, with its thread.
static PANICS: Mutex<Vec<(ThreadId, String)>> = Mutex::new(Vec::new());
/// How long the running test may wait for its tasks, when it started waiting, and whether tasks remain.
static LINGERING: Mutex<(Duration, Option<Instant>, bool)> = Mutex::new((Duration::ZERO, None, false));
/// A shorter wait means that a search is running, which cannot afford to wait for tasks.
const LEAST_LINGERING: Duration = Duration::from_millis(100);
const UNKNOWN_TASKS: usize = usize::MAX;

/// Serves requests until the channel closes. `starts_programs` is true if the tests run the project's code in child
/// processes.
pub fn serve(tests: &[fn()], starts_programs: bool) {
    panic::set_hook(Box::new(move |info| {
        // Pause the alarm: capturing the first trace is slow, and must not count as a hang.
        let left = set_alarm(Duration::ZERO);
        let message = info.payload().downcast_ref::<String>().map(String::as_str);
        let message = message.or(info.payload().downcast_ref::<&str>().copied()).unwrap_or("Box<dyn Any>");
        let place = info.location().map(ToString::to_string).unwrap_or_default();
        let text = match starts_programs && message.contains(" panicked at ") {
            true => message.to_owned(),
            false => format!(
                "thread 'main' panicked at {place}:\n{message}\nstack backtrace:\n{}",
                Backtrace::force_capture()
            ),
        };
        PANICS.lock().unwrap_or_else(PoisonError::into_inner).push((thread::current().id(), text));
        set_alarm(left);
    }));
    // SAFETY: Inquest opens this descriptor for the agent alone.
    let channel = unsafe { File::from_raw_fd(3) };
    for line in BufReader::new(&channel).lines().map_while(Result::ok) {
        let answer = match line.split(' ').collect::<Vec<_>>()[..] {
            [test, compares, time, lingering, ref given @ ..] => {
                let [test, time, lingering] = [test, time, lingering].map(|it| it.parse().unwrap_or(0));
                literals::set(given.iter().map(|it| decode(it)));
                let [time, lingering] = [time, lingering].map(Duration::from_millis);
                run(tests[test as usize], compares == "true", time, lingering, starts_programs)
            }
            _ => "{}".to_owned(),
        };
        if (&channel).write_all((answer + "\n").as_bytes()).is_err() {
            return;
        }
    }
}

/// A fallback for the methods with which Tokio 1.39 and later count their tasks.
pub trait WithoutMetrics {
    fn metrics(&self) {}

    fn num_alive_tasks(&self) -> usize {
        UNKNOWN_TASKS
    }
}

impl<T> WithoutMetrics for T {}

/// Whether an asynchronous test should keep waiting for its spawned tasks, since they may still panic.
pub fn lingers(tasks: usize) -> bool {
    let (time, since, has_tasks) = &mut *LINGERING.lock().unwrap_or_else(PoisonError::into_inner);
    let (is_first, waited) = (since.is_none(), since.get_or_insert_with(Instant::now).elapsed());
    *has_tasks = *time >= LEAST_LINGERING && tasks != 0 && tasks != UNKNOWN_TASKS;
    tasks != 0 && (is_first || (*time >= LEAST_LINGERING && waited < *time))
}

fn run(test: fn(), compares: bool, time: Duration, lingering: Duration, starts_programs: bool) -> String {
    let file =
        starts_programs.then(|| env::temp_dir().join(format!("inquest-record-{}", std::process::id())));
    if let Some(file) = &file {
        env::set_var(record::CHILD_FILE, file);
        env::set_var(record::CHILD_COMPARES, compares.to_string());
    }
    *LINGERING.lock().unwrap_or_else(PoisonError::into_inner) = (lingering, None, false);
    PANICS.lock().unwrap_or_else(PoisonError::into_inner).clear();
    record::begin(compares);
    let before = threads::running();
    set_alarm(time);
    let has_panicked = panic::catch_unwind(test).is_err();
    set_alarm(Duration::ZERO);
    let has_tasks = LINGERING.lock().unwrap_or_else(PoisonError::into_inner).2;
    let is_settled = has_panicked || (!has_tasks && threads::settle(before, lingering));
    let of_child =
        file.and_then(|file| fs::read_to_string(&file).ok().filter(|_| fs::remove_file(&file).is_ok()));
    let recorded = of_child.unwrap_or_else(record::take);
    // A caught panic counts, since Rust still prints it. A panic in another thread or task takes priority, because it
    // causes the later panics.
    let panics = std::mem::take(&mut *PANICS.lock().unwrap_or_else(PoisonError::into_inner));
    let is_of_task = panics.last().is_some_and(|it| it.1.contains("JoinError::Panic"));
    let of_other = panics.iter().find(|it| is_of_task || it.0 != thread::current().id());
    match of_other.or(panics.last()) {
        Some((_, text)) => {
            // Traces use relative paths for files below the working directory, so make them absolute.
            let text =
                text.replace(" at ./", &format!(" at {}/", env::current_dir().unwrap_or_default().display()));
            format!("{{\"end\":\"failed\",\"text\":{},{recorded}}}", record::quote(&text))
        }
        None if has_panicked => format!("{{\"end\":\"failed\",{recorded}}}"),
        None => format!("{{\"end\":\"{}\",{recorded}}}", if is_settled { "passed" } else { "timed_out" }),
    }
}

fn decode(hexadecimal: &str) -> Vec<u8> {
    (0..hexadecimal.len())
        .step_by(2)
        .filter_map(|at| u8::from_str_radix(hexadecimal.get(at..at + 2)?, 16).ok())
        .collect()
}

/// Schedules `SIGALRM` to end the process after `time`; zero cancels it. Returns the previous alarm's remaining time.
fn set_alarm(time: Duration) -> Duration {
    extern "C" {
        fn setitimer(which: i32, new: *const [i64; 4], old: *mut [i64; 4]) -> i32;
    }
    let (new, mut old) = ([0, 0, time.as_secs() as i64, time.subsec_micros().into()], [0; 4]);
    // SAFETY: On 64-bit Linux, an `itimerval` is four `i64` values. Timer 0 is `ITIMER_REAL`.
    unsafe { setitimer(0, &new, &mut old) };
    Duration::from_secs(old[2] as u64) + Duration::from_micros(old[3] as u64)
}
