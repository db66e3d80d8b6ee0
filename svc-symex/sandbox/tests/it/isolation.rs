//! Tests that the program cannot reach the network, other processes or the caller's secrets.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process;

use inquest_sandbox::{Backend, Exit};

use crate::{on_each_backend, printed, run};

#[test]
fn listeners_that_work_outside_are_out_of_reach() {
    on_each_backend(|fixture| {
        let probe = fixture.compile_probe(&[]);
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let path = |name| fixture.outside(name).display().to_string();
        let name = path("abstract");
        let _stream = UnixListener::bind(path("stream")).unwrap();
        let _datagram = UnixDatagram::bind(path("datagram")).unwrap();
        let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let shared = fixture.outside("shared");
        std::fs::create_dir(&shared).unwrap();
        let _shared_stream = UnixListener::bind(path("shared/stream")).unwrap();
        let _shared_datagram = UnixDatagram::bind(path("shared/datagram")).unwrap();
        for (kind, address) in [
            ("unix", path("shared/stream")),
            ("pair", path("shared/datagram")),
            ("tcp", tcp.local_addr().unwrap().port().to_string()),
            ("udp", udp.local_addr().unwrap().port().to_string()),
            ("unix", path("stream")),
            ("unix", format!("@{name}")),
            ("pair", path("datagram")),
        ] {
            assert!(process::Command::new(&probe).args([kind, &address]).status().unwrap().success());
            assert_eq!(
                run(fixture.command(&probe).args([kind, &address]).read_only(&shared)).exit,
                Exit::Code(1),
                "{kind} {address}"
            );
        }
        udp.set_nonblocking(true).unwrap();
        let received = std::iter::from_fn(|| udp.recv(&mut [0]).ok()).count();
        assert_eq!(received, 2, "only the run outside the sandbox is heard");
    });
}

#[test]
fn a_program_reaches_its_own_listeners_where_the_back_end_can_keep_them_private() {
    on_each_backend(|fixture| {
        let probe = fixture.compile_probe(&[]);
        let works = |args: &[&str]| run(fixture.command(&probe).args(args)).exit.success();
        assert_eq!(works(&["own-unix", "socket"]), fixture.backend.has_unix_sockets());
        assert_eq!(works(&["own-tcp"]), fixture.backend == Backend::Namespaces);
        if fixture.backend == Backend::Namespaces {
            assert!(works(&["own-unix", "/tmp/socket"]));
            assert!(printed(&fixture.shell("getent hosts localhost")).contains("localhost"));
        }
    });
}

#[test]
fn another_process_can_be_neither_signalled_nor_inspected() {
    on_each_backend(|fixture| {
        let mut other = process::Command::new("cat").stdin(process::Stdio::piped()).spawn().unwrap();
        let pid = other.id().to_string();
        assert_eq!(
            run(fixture.command(fixture.compile_probe(&[])).args(["signal", &pid])).exit,
            Exit::Code(1)
        );
        for script in ["cat /proc/$1/cmdline", "cat /proc/$1/environ", "prlimit --pid $1 --nofile=9"] {
            assert!(!run(fixture.shell(script).arg(&pid)).exit.success(), "{script}");
        }
        drop(other.stdin.take());
        assert!(other.wait().unwrap().success());
    });
}

#[test]
fn the_supervisor_can_be_neither_killed_nor_inspected() {
    on_each_backend(|fixture| {
        let script =
            "kill -9 $PPID; for f in environ cmdline maps; do cat /proc/$PPID/$f && exit 1; done; exit 0";
        assert_eq!(run(&fixture.shell(script)).exit, Exit::Code(0));
    });
}

#[test]
fn the_environment_holds_only_what_was_asked_for() {
    on_each_backend(|fixture| {
        let text = printed(fixture.command("env").env("GIVEN", "yes"));
        let names: Vec<_> = text.lines().filter_map(|line| line.split('=').next()).collect();
        assert_eq!(names, ["GIVEN", "HOME", "LC_ALL", "PATH", "TMPDIR"]);
    });
}

#[test]
#[allow(unsafe_code)]
fn an_inheritable_descriptor_is_not_inherited() {
    on_each_backend(|fixture| {
        let file = tempfile::tempfile().unwrap();
        // SAFETY: the call only clears the close-on-exec flag of a descriptor that this test owns.
        assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) }, 0);
        let script = "for n in $(seq 0 255); do if [ -e /proc/self/fd/$n ]; then echo $n; fi; done";
        assert_eq!(printed(fixture.shell(script).pass_fd(tempfile::tempfile().unwrap(), 7)), "0\n1\n2\n7\n");
    });
}

#[test]
fn the_program_is_not_root_and_gains_no_privilege() {
    on_each_backend(|fixture| {
        let status = printed(fixture.command("cat").arg("/proc/self/status"));
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        assert!(!field("Uid:").starts_with("0\t"), "{status}");
        assert_eq!(field("NoNewPrivs:"), "1");
        let dac_override = 0b10;
        assert_eq!(u64::from_str_radix(field("CapPrm:"), 16).unwrap() & !dac_override, 0);
    });
}

#[test]
fn a_request_to_flush_the_hosts_disks_does_not_reach_the_kernel() {
    on_each_backend(|fixture| {
        // The kernel itself refuses the probe's descriptor.
        let probe = fixture.compile_probe(&[]);
        assert!(!process::Command::new(&probe).arg("sync").status().unwrap().success());
        assert_eq!(run(fixture.command(&probe).arg("sync")).exit, Exit::Code(0));
    });
}
