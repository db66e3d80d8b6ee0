//! Tests secrets that are recognisable only by the structure around them, and similar texts without secrets.

use std::collections::BTreeMap;

use fastrand::Rng;
use inquest_ingest_engine::scrub;

use crate::robustness::damaged;

/// In each text, `§` marks the secret.
const SHAPES: &[&str] = &[
    "<QueryDict: {'password': ['§']}>",
    "{'password1': '§'}",
    r#"{"password_confirmation":"§"}"#,
    r#"{"user":"bob","pwd":"§","ssn":"§"}"#,
    r#""{\\\"apiKey\\\":\\\"§\\\",\\\"n\\\":1}""#,
    "map[Authorization:[§] Cookie:[§]]",
    r#"http.Header{"X-Api-Key":[]string{"§"}}"#,
    "{User:bob Password:§ Port:5}",
    r#"Config { password: Some("§") }"#,
    "Config {\n    password: Some(\n        \"§\",\n    ),\n}",
    "Login[user=bob, password=Optional[§]]",
    "Login { User = bob, Password = § }",
    r#"#<User id: 1, @password="§">"#,
    "[password] => §\n",
    "[\"password\"]=>\n  string(16) \"§\"",
    r#"{password = 0x5010 <buffer> "§", n = 1}"#,
    "db:\n  password: §\n  port: 5",
    "- name: DB_PASSWORD\n  value: §",
    r#"{"name":"DB_PASSWORD","value":"§"}"#,
    r#"<add key="ApiKey" value="§"/>"#,
    r#"<wsse:Password Type="text">§</wsse:Password>"#,
    "SECRET_KEY_BASE=§ PGPASSWORD=§",
    "API_KEY_SHOP=§",
    "<key>Password</key>\n<string>§</string>",
    "{ privateKey: \x1b[32m'§'\x1b[39m, [Symbol(secret)]: '§' }",
    "user%5Bpassword%5D=§",
    r#"[[:password, "§"]] [keytool, -storepass, §]"#,
    "[\"apiKey\":\"Client\":private]=>\n  string(16) \"§\"",
    "htpasswd -b users bob §",
    "https://x.example/cb?code=§&n=1",
    "form-data; name=\"password\"\r\n\r\n§\r\n",
    "SET PASSWORD FOR 'bob'@'%' = '§'",
    "password_for_replica=§",
    "<name>password</name>\n<value><string>§</string></value>",
    r#"Auth { method: Password("§") }"#,
    r#"secret = std::string "§""#,
    "on field 'password': rejected value [§]",
    "twine upload -u bob -p § a.whl",
    "constraint 'UQ_Token'. The duplicate key value is (§).",
    r#"in bind (passwd=passwd@entry=0x4030 "§") at b.c:4"#,
    "[\n  \"--password\",\n  \"§\"\n]",
    "client-secret: !!str §",
    r#"<meta name="csrf-token" content="§">"#,
    r#"char secret[] = "§"; password = String::from("§")"#,
    "DETAIL:  parameters: $1 = '§'",
    "token=§ user=7",
    "curl -u bob:§ https://x.example",
    "Command '['curl', '-u', 'bob:§', 'https://x.example']' returned non-zero exit status 22.",
    "mysqldump -u root -p§ shop",
    "sshpass -p § ssh -p 2222 host",
    "docker login -u bob -p § registry",
    "dial bob:§@tcp(db:3306)/shop",
    "jdbc:oracle:thin:scott/§@db:1521:orcl",
    "host=db password='§' dbname=shop",
    "Server=db;Password={§};Port=1",
    "GET /login?user=bob&pass=§&n=1",
    "https://b.example.com/k?X-Amz-Signature=§",
    "GET /r?next=%2Flogin%3Fpassword%3D§%26n%3D1&m=2",
    "/r?a=%252Flogin%253Ftoken%253D§",
    "{&quot;password&quot;:&quot;§&quot;}",
    "ALTER ROLE bob WITH PASSWORD '§'",
    "CREATE USER bob IDENTIFIED WITH native BY '§'",
    "SELECT 1 FROM t WHERE name = 'bob' AND password = md5('§')",
    "INSERT INTO t (name, `password`) VALUES ('a,b', '§'), (lower('C'), '§')",
    "Key (id, api_key)=(7, §) already exists.",
    "Duplicate entry '§' for key 'users_token_unique'",
    "Failing row contains (§).",
    "[SQL: UPDATE t SET password=?]\n[parameters: ('§', 7)]",
];

const HARMLESS: &[&str] = &[
    "Failed to parse cookie: unexpected end of input at column 7",
    "cannot read secret: permission denied",
    "Unexpected token: 'identifier' at line 3",
    "invalid token: expected ')'",
    "password is required",
    "{'password': ['This field is required.']}",
    "Chrome 120.0.0.0 is not supported, nor is 1.2.3.4 on 31.0.15.37",
    "xcookie = {type = 16, serial = 2408}, pw = 3347152896",
    r#"{"token": "Token(type='h1', nesting=1)"}"#,
    "{'total_tokens': 3580} {Password: User:bob} auth=ldap",
    "{ cookie: { path: '/', sameSite: 'lax' } }",
    "during GIMPLE pass: vrp2",
    "secret = base64.b64decode(secret_b64)",
    "pub secret: Option<String>,",
    "git@git.example:shop.git",
    "openssl req -new -key server.key",
    "Unknown column 'password_hash' in 'field list'",
    "fn verify(password: &str) -> bool",
    "password sha256 differs in getUtf8ByteAtIndex, request_id=Zq7x001Kp9mW2vRa",
    "secret \"webhook-tls-7f9c\" not found",
    "kernel 5.15.153.1-microsoft-standard",
    "in bind (passwd=passwd@entry=0x0) at b.c:4",
    "fetch secret: dial tcp: no such host",
    "{'label': 'Password', 'placeholder': 'x'}",
    "let secret: [u8; 32] = random();",
    "route /home/index.html",
    "connect(user=user, password=password, token=self.token)",
    "self.password = password",
    "password = os.environ['DB_PASSWORD']",
    "password = getpass(\"Password: \")",
    "def login(password: str, token: Optional[str] = None):",
    "password_file=/run/secrets/db max_tokens=4096 use_password=1",
    "--password requires a value",
    "mysql -u root -p shop",
    "INSERT INTO t (name, password) VALUES ($1, $2)",
    "UPDATE t SET password = ? WHERE token = :token",
    "Key (id)=(7) already exists.",
    "secret \"db-login\" not found",
    "GET /find?q=reset%20password&key=name",
];

#[test]
fn only_the_secret_is_replaced() {
    let scrubbed = |shape: &&str| {
        (scrub::text(&shape.replace('§', "Zq7x001Kp9mW2vRa")).into_owned(), shape.replace('§', "[secret]"))
    };
    let wrong: Vec<_> =
        SHAPES.iter().map(scrubbed).filter(|(got, left)| got != left || scrub::text(left) != *left).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_secret_with_punctuation_or_spaces_is_removed_completely() {
    for (text, left) in [
        ("password=Ab(c9", "password=[secret]"),
        ("DB_PASSWORD=x;y9z", "DB_PASSWORD=[secret]"),
        ("Cookie: a='b1'; c=\"d\"", "Cookie: [secret]"),
        ("db:\n  password: correct horse battery\n", "db:\n  password: [secret]\n"),
        ("GET /reset-password/0123456789abcdef01234567", "GET /reset-password/[secret]"),
        ("pin=4821", "pin=[secret]"),
        ("(token=abc)", "(token=[secret])"),
        ("a=1;Password=two words;b=2", "a=1;Password=[secret];b=2"),
        ("postgres://bob:ab/cd@db:5432/x", "postgres://[secret]@db:5432/x"),
        ("SET password = 'it''s me'", "SET password = '[secret]'"),
        ("client_ip=1.2.3.4 and 1.2.3.4:80", "client_ip=[ip] and [ip]:80"),
    ] {
        assert_eq!(scrub::text(text), left);
    }
}

#[test]
fn prose_source_code_and_versions_stay() {
    let changed: Vec<_> =
        HARMLESS.iter().map(|text| scrub::text(text)).filter(|it| !HARMLESS.contains(&&**it)).collect();
    assert!(changed.is_empty(), "{changed:#?}");
}

#[test]
fn attributes_keep_versions_and_switches() {
    let kept = [
        ("gpu.driver", "31.0.15.37"),
        ("firmware", "1.2.3.4"),
        ("browser", "Chrome 120.0.0.0"),
        ("use_oauth", "true"),
    ];
    let mut attributes = BTreeMap::from(kept.map(|(key, value)| (key.to_owned(), value.to_owned())));
    assert_eq!(scrub::attributes(attributes.clone()), attributes);
    attributes.insert("client.address".into(), "1.2.3.4".into());
    assert_eq!(scrub::attributes(attributes)["client.address"], "[ip]");
}

#[test]
fn the_locks_of_a_thread_are_scrubbed() {
    let mut trace = inquest_stacktrace::Trace::default();
    trace.thread.holds = vec!["cart of ada@example.com".into()];
    trace.thread.waits_for = "token=abc123".into();
    scrub::trace(&mut trace);
    assert_eq!([&trace.thread.holds[0], &trace.thread.waits_for], ["cart of [email]", "token=[secret]"]);
}

#[test]
fn cut_and_damaged_texts_are_read_and_binary_files_keep_their_length() {
    let texts: Vec<_> = SHAPES.iter().chain(HARMLESS).map(|it| it.replace('§', "a1b2")).collect();
    let mut random = Rng::with_seed(1);
    for (seed, text) in (0..20_000).zip(texts.iter().cycle()) {
        let other = &texts[random.usize(..texts.len())];
        let spliced = [&text[..random.usize(..=text.len())], &other[random.usize(..other.len())..]].concat();
        for content in [damaged(seed, text.as_bytes()), spliced.into()] {
            let content = [b"\0", &content[..random.usize(..=content.len())]].concat();
            scrub::text(&String::from_utf8_lossy(&content[1..]));
            assert_eq!(scrub::file(content.clone(), 0).unwrap().len(), content.len());
        }
    }
}

#[test]
fn a_trace_keeps_no_value_and_no_command_line_that_holds_a_secret() {
    let scrubbed = |command: &str| {
        let text = format!(
            "Core was generated by `{command}'.\n#0  login (text=0x10 \"hunter2hunter2\", password=0x10 \"hunter2hunter2\", to=0x20 \"ann@example.com\", \
             pin_secret=4711, query=0x30 \"token=hunter2hunter2\", path=0x40 \"a.txt\") at a.c:1\n"
        );
        let mut trace = inquest_stacktrace::parse(&text).unwrap();
        scrub::trace(&mut trace);
        (trace.command_line, Vec::from_iter(trace.values.into_iter().map(|value| value.name)))
    };
    assert_eq!(scrubbed("shop -v a.txt"), ("shop -v a.txt".to_owned(), vec!["path".to_owned()]));
    for command in [
        "shop --password hunter2",
        "shop --token=hunter2hunter2",
        "mysql -u root -phunter2",
        "shop hunter2hunter2",
    ] {
        assert_eq!(scrubbed(command).0, "", "{command}");
    }
}
