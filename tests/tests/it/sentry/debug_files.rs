//! Tests uploads of ProGuard mappings and native debug files, with sentry-cli and with `inquest symbols`.

use std::{fs, path::Path};

use inquest_mappings::testing::Obfuscated;
use inquest_native::testing::{AppleProgram, NULL_WRITE, Program};
use inquest_tests::{Server, inquest, tool};
use serde_json::{Value, json};

use super::{
    Pipeline, VERSION_2, VERSION_3, VERSION_4, await_buckets, await_reports, dsn, formats, frames, listed,
    missing, send,
};

const RETRACED: &str = "EmptyCart in com.shop.Main$Cart.divisor";

/// Returns the event that Sentry's Android SDK would send for the failure that the program printed.
fn android_event(program: &Obfuscated, uuid: &str) -> Value {
    let exception = |text: &str| {
        let (heading, stack) = text.split_once('\n').unwrap();
        let (class, message) = heading.split_once(": ").unwrap();
        let frame = |line: &str| {
            let (name, line) =
                line.trim().strip_prefix("at ")?.strip_suffix(')')?.split_once("(SourceFile:")?;
            let (class, method) = name.rsplit_once('.')?;
            Some(
                json!({"module": class, "function": method, "filename": "SourceFile", "lineno": line.parse::<u32>().ok()?}),
            )
        };
        let ((module, name), frames) =
            (class.rsplit_once('.').unwrap(), Vec::from_iter(stack.lines().rev().filter_map(frame)));
        json!({"module": module, "type": name, "value": message, "stacktrace": {"frames": frames}})
    };
    let chain = program.trace.strip_prefix("Exception in thread \"main\" ").unwrap().rsplit("Caused by: ");
    json!({
        "platform": "java", "release": format!("shop@{}", &uuid[..8]), "exception": Vec::from_iter(chain.map(exception)),
        "debug_meta": {"images": [{"type": "proguard", "uuid": uuid}]},
    })
}

#[test]
fn obfuscated_builds_share_a_bucket_by_their_uuid_or_their_version() {
    let server = Server::up(&[]);
    let pipeline = Pipeline::of(&server);
    let builds =
        ["", "-repackageclasses x", "-repackageclasses y.z", "-repackageclasses w"].map(Obfuscated::build);
    let cli = |version, build: &Obfuscated, line: &str| {
        pipeline.cli(version, build.mapping.parent().unwrap(), line).text()
    };

    let uuid = cli(VERSION_3, &builds[0], "proguard uuid mapping.txt");
    send(dsn(&server), &android_event(&builds[0], uuid.trim()));
    await_reports(&server, 1);
    assert_eq!(missing(&server), ["proguard"]);
    server.client(["symbols", "upload"]).arg(&builds[0].mapping).text();
    await_buckets(&server, &[(RETRACED, 1)]);

    // The Gradle plug-in chooses its own UUID.
    for (number, version, command) in [
        (1, VERSION_2, "upload-proguard"),
        (2, VERSION_3, "proguard upload"),
        (3, VERSION_4, "proguard upload"),
    ] {
        let uuid = format!("{number}0000000-0000-4000-8000-000000000000");
        cli(version, &builds[number], &format!("{command} --uuid {uuid} mapping.txt"));
        send(dsn(&server), &android_event(&builds[number], &uuid));
        await_buckets(&server, &[(RETRACED, 1 + number as u64)]);
    }

    let report = |version| {
        server
            .client(["report", "-", "--program", "shop", "--version", version])
            .stdin(&*builds[0].trace)
            .text()
    };
    report("5.0");
    await_reports(&server, 5);
    server
        .client(["symbols", "upload", "--program", "shop", "--version", "5.0"])
        .arg(&builds[0].mapping)
        .text();
    await_buckets(&server, &[(RETRACED, 5)]);
    cli(VERSION_2, &builds[0], "upload-proguard --app-id shop --version 6.0 --version-code 60 mapping.txt");
    report("6.0+60");
    await_buckets(&server, &[(RETRACED, 6)]);

    server.client(["symbols", "delete", uuid.trim()]).text();
    assert_eq!(formats(&server), ["proguard"; 3]);
    let analysis =
        inquest(["analyze", "-", "--symbols"]).arg(&builds[0].mapping).stdin(&*builds[0].trace).json();
    assert_eq!(frames(&analysis)[0], "com.shop.Main$Cart.divisor Main.java:12");
}

#[test]
fn a_universal_dsym_symbolizes_an_apple_crash() {
    let (server, program) = (Server::up(&[]), AppleProgram::build());
    let (pipeline, directory) = (Pipeline::of(&server), program.directory.path());
    let base = 0x1_04a0_0000;
    let frames = program
        .offsets
        .iter()
        .rev()
        .map(|offset| json!({"instruction_addr": format!("{:#x}", base + offset)}));
    let image = json!({
        "type": "macho", "code_file": "/Applications/Crasher.app/crasher", "debug_id": program.uuid,
        "image_addr": format!("{base:#x}"), "image_size": 0x8000,
    });
    let exception = json!([{"type": "EXC_BAD_ACCESS", "stacktrace": {"frames": Vec::from_iter(frames)}}]);
    send(
        dsn(&server),
        &json!({"platform": "cocoa", "exception": exception, "debug_meta": {"images": [image]}}),
    );
    await_buckets(&server, &[("crasher+0x", 1)]);

    let printed = pipeline.cli(VERSION_3, directory, "debug-files upload --wait --include-sources .").text();
    assert!(printed.contains(&format!("OK {} (crasher; arm64)", program.uuid)), "{printed}");
    await_buckets(&server, &[("in store", 1)]);
    assert_eq!((formats(&server), missing(&server)), (vec!["macho".to_owned(); 4], vec![]));

    // The other tools find the same four slices.
    server.client(["symbols", "delete", &program.uuid.replace('-', "")]).text();
    server.client(["symbols", "upload"]).arg(directory).text();
    pipeline.cli(VERSION_2, directory, "upload-dif --wait .").text();
    pipeline.cli(VERSION_4, directory, "debug-files upload --wait .").text();
    assert_eq!(formats(&server).len(), 4);
}

fn sha1(file: &Path) -> String {
    tool("sha1sum", [file]).text()[..40].to_owned()
}

#[test]
fn chunks_can_be_uploaded_to_any_replica() {
    let nats = crate::chart_nats::start();
    let server = Server::cluster_with(2, |call| call.env("INQUEST_NATS", &nats.url));
    let first = Pipeline::of(&server);
    let second =
        Pipeline { url: format!("http://{}", server.processes[1].address("http")), ..Pipeline::of(&server) };
    let program = Program::of_c(NULL_WRITE);
    let directory = program.path.parent().unwrap();

    let content = fs::read(&program.path).unwrap();
    let halves =
        [("first", &first), ("second", &second)].into_iter().zip(content.chunks(content.len() / 2 + 1));
    let chunks = Vec::from_iter(halves.map(|((name, replica), half)| {
        let file = first.home.path().join(name);
        fs::write(&file, half).unwrap();
        (replica, format!("file=@{};filename={}", file.display(), sha1(&file)), sha1(&file))
    }));
    let assemble = |checksum: &str| {
        let body = json!({checksum: {"name": "crasher", "chunks": [chunks[0].2, chunks[1].2]}}).to_string();
        let answer = second.call("projects/acme/default/files/difs/assemble/", &["--data-binary", &body]);
        serde_json::from_str::<Value>(&answer.body).unwrap()[checksum].take()
    };
    for (number, (replica, form, _)) in chunks.iter().enumerate() {
        let missing = Vec::from_iter(chunks[number..].iter().map(|chunk| &chunk.2));
        assert_eq!(assemble(&sha1(&program.path)), json!({"state": "not_found", "missingChunks": missing}));
        assert_eq!(replica.call("organizations/acme/chunk-upload/", &["-F", form]).status, 200);
    }
    assert_eq!(assemble(&chunks[0].2)["detail"], "the assembled chunks do not match the file's checksum");
    assert_eq!(assemble(&sha1(&program.path))["dif"]["symbolType"], "elf");
    let wrong = chunks[0].1.replace(&chunks[0].2, &chunks[1].2);
    assert!(
        first
            .call("organizations/acme/chunk-upload/", &["-F", &wrong])
            .body
            .contains("does not have that SHA-1")
    );

    // Upload a file of several chunks, and create releases whose programs are spread over both replicas.
    let large = Program::of_c(&format!("{NULL_WRITE}char filler[20 << 20] = {{1}};\n"));
    first.cli(VERSION_3, large.path.parent().unwrap(), "debug-files upload --wait .").text();
    assert_eq!(listed(&server, &["symbols", "list"], "symbolFiles", "fileName"), ["crasher"; 2]);
    for name in ["web@1", "api@1", "shop@1"] {
        first.cli(VERSION_3, directory, &format!("releases new {name}")).text();
        second.cli(VERSION_3, directory, &format!("deploys new --release {name} --env canary")).text();
    }
    assert_eq!(second.cli(VERSION_3, directory, "releases list --raw").text(), "shop@1\napi@1\nweb@1\n");
}

#[test]
fn an_unusable_file_is_refused_with_its_cause_or_skipped() {
    let server = Server::up(&["--max-request-mib", "16"]);
    let (pipeline, build) = (Pipeline::of(&server), Obfuscated::build(""));
    let directory = build.mapping.parent().unwrap();
    let mapping = fs::read_to_string(&build.mapping).unwrap();
    let upload = |content: String| {
        fs::write(&build.mapping, content).unwrap();
        let ran = pipeline.cli(VERSION_3, directory, "upload-proguard mapping.txt").run();
        assert_eq!(ran.code, Some(1), "{ran:?}");
        ran.stdout + &ran.stderr
    };
    assert!(upload(format!("{mapping}    12:int tot")).contains("cannot read the line \"12:int tot\""));
    let printed = upload(mapping.repeat((9 << 20) / mapping.len()));
    assert!(printed.contains("the file") && printed.contains("limit"), "{printed}");

    let program = Program::compile("gcc", &["-Wl,--build-id=none"], NULL_WRITE);
    let printed = pipeline.cli(VERSION_3, program.path.parent().unwrap(), "debug-files upload .").text();
    assert!(printed.contains("Not stored: the file has no build id"), "{printed}");
    assert_eq!(formats(&server), [""; 0]);

    server.client(["projects", "update", "default", "--upload-mib-per-day", "1"]).text();
    let filler = pipeline.home.path().join("filler");
    fs::write(&filler, vec![0; 700 << 10]).unwrap();
    let form = format!("file=@{};filename={}", filler.display(), sha1(&filler));
    let statuses = [(); 2].map(|()| pipeline.call("organizations/acme/chunk-upload/", &["-F", &form]).status);
    assert_eq!(statuses, [200, 429]);
}
