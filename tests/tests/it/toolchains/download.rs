//! Tests `--download` with package registries that the tests serve on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use inquest_tests::{Call, Process, Server, in_repository, inquest, tool};

use super::{Case, assert_explains, go, jvm, node, path_with, python, write};

/// An HTTP server for the files of some directories. It records the requested paths.
struct Registry {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    fn serve(roots: &[&Path]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (roots, requests): (Vec<PathBuf>, _) =
            (roots.iter().map(PathBuf::from).collect(), registry.requests.clone());
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path =
                    head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/")[1..].to_owned();
                let mut files =
                    roots.iter().flat_map(|root| [root.join(&path), root.join(&path).join("index.html")]);
                let body = files.find_map(|file| fs::read(file).ok());
                let (status, body) = body.map_or((404, Vec::new()), |body| (200, body));
                let kind = if path.ends_with('/') { "text/html" } else { "application/json" };
                let head = format!(
                    "HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                requests.lock().unwrap().push(path);
                // A client may close the connection once it has the status.
                let _ = client.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        registry
    }

    fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    fn count(&self, suffix: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|path| path.ends_with(suffix)).count()
    }
}

/// Removes the caller's package manager settings from a call, so that it uses only the test's registry.
fn isolated(case: &Case, mut call: Call) -> Call {
    let is_setting = |name: &str| {
        ["PIP_", "NPM_", "YARN_", "GO"].iter().any(|it| name.starts_with(it)) || name.ends_with("_PROXY")
    };
    for (name, _) in std::env::vars().filter(|(name, _)| is_setting(&name.to_uppercase())) {
        call.command.env_remove(name);
    }
    let rustup =
        std::env::var_os("RUSTUP_HOME").map_or(std::env::home_dir().unwrap().join(".rustup"), PathBuf::from);
    fs::create_dir_all(case.outside("home")).unwrap();
    let call = call.env("HOME", case.outside("home")).env("CARGO_HOME", case.outside("home/.cargo"));
    call.env("RUSTUP_HOME", rustup)
        .env("PIP_CONFIG_FILE", "/dev/null")
        .env("npm_config_update_notifier", "false")
}

fn python_shop() -> (Case, Registry) {
    let case = python::shop(&python::PROJECT.replace("dynamic", "dependencies = ['tax>=1']\ndynamic"));
    let wheel = "tax-1-py3-none-any.whl";
    let files = [
        ("index.html", &*format!("<a href='{wheel}'>{wheel}</a><a href='tax-2.tar.gz'>tax-2.tar.gz</a>")),
        ("tax.py", "RATE = 2\n"),
        ("tax-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tax\nVersion: 1\n"),
        ("tax-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("tax-1.dist-info/RECORD", ""),
    ];
    write(&case.outside("registry/tax"), &files);
    tool("python3", ["-m", "zipfile", "-c", wheel, "tax.py", "tax-1.dist-info"])
        .dir(case.outside("registry/tax"))
        .text();
    let registry = Registry::serve(&[&case.outside("registry")]);
    (case, registry)
}

#[test]
fn pip_downloads_wheels_once_and_only_when_asked() {
    let (case, registry) = python_shop();
    let call = || {
        isolated(&case, case.suspects("python check.py", &[python::CHECK]))
            .env("PIP_INDEX_URL", registry.url())
    };
    assert_explains(call(), "or pass --download");
    assert_eq!(registry.count(""), 0);
    case.verified_by(call().arg("--download"));
    case.verified_by(call().arg("--download"));
    assert_eq!((registry.count(".whl"), registry.count(".tar.gz")), (1, 0));
}

#[test]
fn a_server_downloads_only_from_listed_hosts_and_does_not_use_its_own_shell() {
    let (case, registry) = python_shop();
    let other = Registry::serve(&[]);
    write(case.repo.path(), &[python::CHECK]);
    write(&case.outside("library"), &[("tax.py", "RATE = 2\n")]);
    let verification = |listed: &Registry| {
        let up = inquest(["up", "--download-hosts", &listed.address, "--repositories"]).arg(case.repo.path());
        let up = isolated(&case, up)
            .env("PIP_INDEX_URL", registry.url())
            .env("PYTHONPATH", case.outside("library"));
        let process = Process::start(up);
        let server =
            Server { token: process.ready["token"].as_str().unwrap().into(), processes: vec![process] };
        let call = |line: &str| server.client(line.split(' ')).dir(case.repo.path());
        let trace = "Traceback (most recent call last):\n  File \"/srv/src/shop/__init__.py\", line 6, in price\n\
                     KeyError: 'cost'\n";
        call("report - --program shop --version 1.1").stdin(trace).text();
        let buckets = server.await_json(&["buckets", "list"], |list| list["buckets"][0].is_object());
        call("builds register --program shop --version 1.1").text();
        let open = call("investigations open --test-file check.py --test").arg("python check.py");
        let opened = open.arg(buckets["buckets"][0]["name"].as_str().unwrap()).json();
        let shown = ["investigations", "show", opened["name"].as_str().unwrap()];
        server.await_json(&shown, |investigation| investigation["verification"].is_object())["verification"]
            .take()
    };
    let refused = verification(&other);
    assert!(refused["culprit"].is_null() && registry.count("") == 0, "{refused}");
    let verified = verification(&registry);
    assert_eq!(verified["culprit"]["sha"], *case.culprit, "{verified}");
}

#[test]
fn npm_pnpm_and_yarn_download_without_running_a_script() {
    for (lockfile, text) in [("package-lock.json", "{}"), ("pnpm-lock.yaml", ""), ("yarn.lock", "")] {
        let witness = tempfile::tempdir().unwrap();
        let script = format!("touch {}/ran", witness.path().display());
        let scripts = serde_json::json!({ "install": script, "prepare": script });
        let package =
            serde_json::json!({ "name": "shop", "scripts": scripts, "dependencies": { "tax": "1.0.0" } });
        let files = [("package.json", &*package.to_string()), ("index.js", node::SHOP), (lockfile, text)];
        let case = Case::new(&files).broken_by("index.js", "item.price", "item.cost");
        let (served, registry) = (case.outside("registry"), Registry::serve(&[&case.outside("registry")]));
        let mut tax = serde_json::json!({ "name": "tax", "version": "1.0.0", "scripts": scripts });
        write(
            &served,
            &[("package/package.json", &tax.to_string()), ("package/index.js", "module.exports = 2;")],
        );
        tool("tar", ["czf", "tax.tgz", "package"]).dir(&served).text();
        let sum = tool("sha1sum", ["tax.tgz"]).dir(&served).text();
        tax["dist"] = serde_json::json!({ "tarball": registry.url() + "tax.tgz", "shasum": sum[..40] });
        let listing = serde_json::json!({ "name": "tax", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": tax } });
        write(&served, &[("tax", &listing.to_string())]);
        write(&case.outside("home"), &[(".yarnrc", "disable-self-update-check true\n")]);

        let call = isolated(&case, case.suspects("node check.js", &[node::CHECK])).arg("--download");
        let call = call.env("npm_config_registry", registry.url()).env("YARN_REGISTRY", registry.url());
        case.verified_by(call.env("PATH", path_with(&in_repository("target/tools/node/node_modules/.bin"))));
        assert!(registry.count(".tgz") == 1 && !witness.path().join("ran").exists(), "{lockfile}");
    }
}

#[test]
fn go_downloads_modules() {
    let case = go::shop();
    go::publish_tax(&case.outside("registry"));
    let registry = Registry::serve(&[&case.outside("registry")]);
    let call = isolated(&case, case.suspects("go test -run TestRepro .", &[go::TEST])).arg("--download");
    case.verified_by(call.env("GOPROXY", registry.url()).env("GOSUMDB", "off"));
}

#[test]
fn cargo_downloads_crates() {
    let package = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let files = [
        ("Cargo.toml", &*(package("shop") + "[dependencies]\ntax = '1'\n")),
        ("src/main.rs", "fn main() { assert_eq!(tax::RATE, 2); }\n"),
    ];
    let case = Case::new(&files).broken_by("src/main.rs", "2", "3");
    let (served, registry) = (case.outside("registry"), Registry::serve(&[&case.outside("registry")]));
    write(
        &served,
        &[("tax-1.0.0/Cargo.toml", &package("tax")), ("tax-1.0.0/src/lib.rs", "pub const RATE: u8 = 2;")],
    );
    tool("tar", ["czf", "tax.crate", "tax-1.0.0"]).dir(&served).text();
    let sum = tool("sha256sum", ["tax.crate"]).dir(&served).text();
    let entry =
        serde_json::json!({ "name": "tax", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64] });
    let index = serde_json::json!({ "dl": registry.url() + "{crate}.crate" });
    write(&served, &[("3/t/tax", &entry.to_string()), ("config.json", &index.to_string())]);
    let settings =
        format!("source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+{}'\n", registry.url());
    write(&case.outside("home"), &[(".cargo/config.toml", &settings)]);
    case.verified_by(isolated(&case, case.suspects("cargo run", &[])).arg("--download"));
    assert_eq!(registry.count(".crate"), 1);
}

#[test]
fn maven_downloads_jars() {
    let dependency = "<dependencies><dependency><groupId>shop</groupId><artifactId>tax</artifactId>\
                      <version>7.1</version></dependency></dependencies>";
    let shop = "package shop;\npublic class Shop { public static int price(int[] a) { return a[0] * tax.Tax.RATE; } }";
    let files = [("core/pom.xml", &*jvm::pom("core", dependency)), (jvm::SOURCE, shop)];
    let case = Case::new(&files).broken_by(jvm::SOURCE, "a[0]", "a[1]");
    let (served, system) = (case.outside("registry"), Path::new("/usr/share/maven-repo"));
    let source = "package tax; public class Tax { public static int RATE = 2; }";
    write(&served.join("shop/tax/7.1"), &[("tax-7.1.pom", &jvm::pom("tax", "")), ("tax/Tax.java", source)]);
    tool("sh", ["-c", "javac tax/Tax.java && jar cf tax-7.1.jar tax"])
        .dir(served.join("shop/tax/7.1"))
        .text();
    // Debian's repository has the compiler's plug-in, without the list of its versions.
    let plugin = "org/apache/maven/plugins/maven-compiler-plugin";
    let versions = system.join(plugin).read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let versions: String = versions.map(|name| format!("<version>{}</version>", name.display())).collect();
    let versions = format!("<metadata><versioning><versions>{versions}</versions></versioning></metadata>");
    write(&served.join(plugin), &[("maven-metadata.xml", &versions)]);
    let registry = Registry::serve(&[&served, system]);
    let mirror = format!("<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{}</url></mirror>", registry.url());
    write(
        &case.outside("home"),
        &[(".m2/settings.xml", &format!("<settings><mirrors>{mirror}</mirrors></settings>"))],
    );
    case.verified_by(isolated(&case, case.suspects("java App.java", &[jvm::APP])).arg("--download"));
    assert_eq!(registry.count("tax-7.1.jar"), 1);
}
