//! What a dump shows for each kind of failure.

use inquest_native::testing::{FAILURES, Program};
use inquest_stacktrace::{Cause, Frame, MAX_FRAMES, ReportKind, Trace};

use crate::local;

fn trace(program: &Program, dump: &[u8]) -> Trace {
    inquest_native::unwind(dump, &local(&[&program.path])).unwrap().trace
}

/// The program's own functions on a stack.
fn own(frames: &[Frame]) -> Vec<&str> {
    frames.iter().filter(|it| it.file.ends_with("crasher.c")).map(|it| it.function.as_str()).collect()
}

fn causes(trace: &Trace) -> Vec<Cause> {
    trace.evidence.iter().map(|evidence| evidence.cause).collect()
}

#[test]
fn minidumps_and_cores_agree_on_the_stack_and_the_evidence() {
    let program = Program::of_c(FAILURES);
    let cases: [(&str, &str, &[&str], &[Cause]); 4] = [
        ("assert", "SIGABRT", &["check_balance", "main"], &[]),
        ("null-call", "SIGSEGV", &["call_back", "main"], &[]),
        ("thread", "SIGSEGV", &["read_at", "work"], &[]),
        ("overflow", "SIGSEGV", &["descend"; MAX_FRAMES], &[Cause::StackOverflow]),
    ];
    for (how, kind, stack, evidence) in cases {
        for dump in [program.minidump(&[how], &[]), program.core(&[how], &[])] {
            let trace = trace(&program, &dump);
            assert_eq!((trace.kind.as_str(), trace.report_kind), (kind, ReportKind::Crash), "{how}");
            assert_eq!(own(&trace.frames), stack, "{how} {}", trace.format);
            assert_eq!(causes(&trace), evidence, "{how} {}", trace.format);
            let others: Vec<_> = trace.threads.iter().flat_map(|thread| own(&thread.frames)).collect();
            assert_eq!(others, Vec::from_iter((how == "thread").then_some("main")), "{how} {}", trace.format);
        }
    }
}

#[test]
fn an_overwritten_return_address_is_a_corrupt_stack() {
    let program = Program::compile("gcc", &["-fno-stack-protector", "-U_FORTIFY_SOURCE"], FAILURES);
    assert_eq!(causes(&trace(&program, &program.minidump(&["smash"], &[]))), [Cause::CorruptStack]);
}

#[test]
fn a_high_bit_is_a_flip_and_one_that_an_index_can_reach_is_not() {
    let program = Program::of_c(FAILURES);
    for (bit, expected) in [("40", &[Cause::BitFlip][..]), ("55", &[Cause::BitFlip]), ("32", &[])] {
        let trace = trace(&program, &program.minidump(&["flip", bit], &[]));
        assert_eq!(causes(&trace), expected, "{bit}");
        assert!(trace.evidence.iter().all(|it| it.detail.contains(&format!("in bit {bit} alone"))));
    }
}

#[test]
fn a_handler_on_another_stack_leads_back_to_the_code_that_it_interrupted() {
    let program = Program::of_c(FAILURES);
    let core = program.core_after(&["handle SIGSEGV nostop pass"], &["handler"], &[]);
    let frames = trace(&program, &core).frames;
    assert_eq!(own(&frames), ["give_up", "read_at", "main"]);
    let interrupted = frames.iter().position(|frame| frame.function == "read_at").unwrap();
    assert_eq!(frames[interrupted - 1].function, "<signal handler called>");
}

#[test]
fn a_hung_thread_is_followed_to_the_holder_of_its_mutex_or_the_thread_that_it_joins() {
    let program = Program::of_c(FAILURES);
    for (how, stack) in [("deadlock", &["post", "main"][..]), ("join", &["main"])] {
        let trace = trace(&program, &program.core(&[how, "stop"], &[]));
        assert_eq!((trace.report_kind, own(&trace.frames)), (ReportKind::Hang, stack.to_vec()));
        let chain = trace.wait_chain();
        assert_eq!((chain.holders.len(), chain.cycle), (1, Some(2)), "{trace:#?}");
        let holder = &trace.threads[chain.holders[0]];
        assert_eq!(own(&holder.frames), ["audit"]);
        assert_eq!(trace.thread.holds, [holder.state.waits_for.as_str()]);
    }
}
