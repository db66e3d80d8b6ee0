//! Tests the scrubbing of texts, traces, attributes and files.

use std::collections::BTreeMap;

use inquest_ingest_engine::{encoding, scrub};
use inquest_stacktrace::{PathIndex, parse};

use crate::gzip;

/// Each text, and the expected result of scrubbing it.
pub(crate) const PRIVATE: [(&str, &str); 41] = [
    ("Command '['db', '--password', 'hunter2']' failed", "Command '['db', '--password', '[secret]']' failed"),
    (r#"["deploy","--api-key","hunter2"]"#, r#"["deploy","--api-key","[secret]"]"#),
    ("[('X-Api-Key', 'hunter2')]", "[('X-Api-Key', '[secret]')]"),
    ("<password>hunter2</password>", "<password>[secret]</password>"),
    ("GET /a?access_token=abc123&b=1", "GET /a?access_token=[secret]&b=1"),
    ("at /home/ada/shop/cart.c:12", "at /home/USER/shop/cart.c:12"),
    ("file:///Users/ada.l/x and /home/josé.", "file:///Users/USER/x and /home/USER."),
    (r"C:\Users\Ada Lovelace\app.exe", r"C:\Users\USER\app.exe"),
    (r#""C:\\Users\\tom\\a.cs""#, r#""C:\\Users\\USER\\a.cs""#),
    ("/mnt/c/Users/ada/x:/var/home/bob/y", "/mnt/c/Users/USER/x:/var/home/USER/y"),
    ("no user <ada.l+shop@mail.example.com>.", "no user <[email]>."),
    ("GET /find?who=ada%40example.com&n=1", "GET /find?who=[email]&n=1"),
    ("from 203.0.113.9, to db/10.1.2.3:5432.", "from [ip], to db/[ip]:5432."),
    ("peer [2001:db8::8a2e:370:7334]:443", "peer [[ip]]:443"),
    ("\x1b[32m198.51.100.7\x1b[0m", "\x1b[32m[ip]\x1b[0m"),
    (r#""first\n198.51.100.7""#, r#""first\n[ip]""#),
    ("card 4111 1111 1111 1111 123", "card [card] 123"),
    ("5555555555554444 or 3782-822463-10005", "[card] or [card]"),
    ("postgres://shop:p@ss:w0rd@db/orders", "postgres://[secret]@db/orders"),
    (
        "https://x.test/a?id=4&access_token=abc123def456&b=1",
        "https://x.test/a?id=4&access_token=[secret]&b=1",
    ),
    ("https://x.test/a?key=Zm9vYmFy12", "https://x.test/a?key=[secret]"),
    ("login failed: password=hunter2, user=7", "login failed: password=[secret], user=7"),
    ("DSN=db;UID=7;PWD=hunter2; pwd=x;", "DSN=db;UID=7;PWD=[secret]; pwd=[secret];"),
    ("Server=db;Pwd=pässword;Port=1", "Server=db;Pwd=[secret];Port=1"),
    (r#"{"clientSecret": "two \" words", "n": 1}"#, r#"{"clientSecret": "[secret]", "n": 1}"#),
    (r#"{\"password\":\"hunter2\"}"#, r#"{\"password\":\"[secret]\"}"#),
    ("{'api_key': b'abc'}", "{'api_key': b'[secret]'}"),
    (":password => 'x y'", ":password => '[secret]'"),
    (r#"in login (passwd=0x55d0 "hunter2") at a.c:1"#, r#"in login (passwd=0x55d0 "[secret]") at a.c:1"#),
    ("run --db-password hunter2 --fast", "run --db-password [secret] --fast"),
    ("STRIPE_KEY=a1b2c3d4e5 DB_PASS=x", "STRIPE_KEY=[secret] DB_PASS=[secret]"),
    ("X-Api-Key: abcdef\r\nAccept: */*", "X-Api-Key: [secret]\r\nAccept: */*"),
    ("Authorization: Digest a=1, b=2\nHost: x", "Authorization: [secret]\nHost: x"),
    ("Set-Cookie: sid=1; Path=/", "Set-Cookie: [secret]"),
    ("sent Bearer mF_9.B5f-4.1JqM twice", "sent Bearer [secret] twice"),
    (concat!("id AKIA", "IOSFODNN7EXAMPLE."), "id [secret]."),
    (concat!("(ghp", "_0123456789abcdefghijklmnopqrstuvwxyz)"), "([secret])"),
    (concat!("eyJ", "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0.c2lnbmF0dXJl!"), "[secret]!"),
    (
        concat!("-----BEGIN EC PRIVATE", " KEY-----\nMHcCAQEEIAAAAAAAAAAAAAAAAAAA\nAAAAAAAA+/==\n-----END"),
        concat!("-----BEGIN EC PRIVATE", " KEY-----[secret]-----END"),
    ),
    ("password:123456789", "password:[secret]"),
    ("password=0xdeadbeef!", "password=[secret]"),
];

const HARMLESS: [&str; 24] = [
    "missing: ['password', 'name']",
    "Vec<Password> is empty; usage: login <password> <host>",
    "src/home/views.py, https://x.test/home/news and /home/main.py",
    "#3 0x7f12 in memcpy@GLIBC_2.2.5 () and puts@plt",
    "at java.base@17.0.1/java.lang.Thread.run(Thread.java:833) for Cart@1b6d3586",
    "render@app.min.js:10:4 and click@widget.coffee:3",
    "node_modules/@scope/pkg@1.2.3/icon@2x.png and getty@tty1.service",
    "Version=4.0.0.0, Chrome/120.0.0.0, libz.so.1.2.3.4, a-1.2.3.4.jar, ~[b.jar:1.2.3.4], 1.2.3.4.5",
    "127.0.0.1:80, 0.0.0.0:80 and [::1]:80",
    "Face::add and cafe::feed at 12:34:56 on 2026-01-02",
    "4111111111111112 at 1700000000000 ms, 0x4111111111111111, 0.4111111111111111",
    "at token.c:12 in Token::next",
    "SyntaxError: Unexpected token: identifier",
    "InvalidTokenError: expired12345",
    "PWD=/srv/shop",
    "token = read_token(line) if password == other else None",
    "in lex (token=0x7ffd12345678, password=0x0) at lex.c:3",
    "{'token': 'ident', 'password': None}",
    "KeyError: key=customer_12345 and primary_key=123456789",
    "PWD=/srv/shop",
    "{cookie = 10000, v_int64 = 4611826764641288280}",
    "Basic validation failed in sk_test_and_set_the_pending_bit",
    "https://example.com:8080/a@b",
    "",
];

#[test]
fn private_data_is_removed_and_scrubbing_is_idempotent() {
    for (text, left) in PRIVATE {
        assert_eq!(scrub::text(text), left);
        assert_eq!(scrub::text(left), left);
    }
}

#[test]
fn what_only_looks_private_stays() {
    HARMLESS.into_iter().for_each(|text| assert_eq!(scrub::text(text), text));
}

#[test]
fn frames_keep_their_names_and_still_match_a_repository() {
    let text = "Traceback (most recent call last):\n  File \"/home/ada/shop/home/auth.py\", line 9, in token\n\
                KeyError: 'ada@example.com'\n";
    let mut trace = parse(text).unwrap();
    scrub::trace(&mut trace);
    assert_eq!(trace.message, "'[email]'");
    assert_eq!(trace.frames[0].to_string(), "token (/home/USER/shop/home/auth.py:9)");
    assert_eq!(parse(&scrub::text(text)).unwrap(), trace);
    let files = PathIndex::new(["auth.py", "home/auth.py"]);
    assert_eq!(files.resolve(&trace.frames[0]).unique(), Some("home/auth.py"));
}

#[test]
fn the_name_of_an_attribute_can_hide_its_value() {
    let map = |pairs: [(&str, &str); 5]| BTreeMap::from(pairs.map(|(key, value)| (key.into(), value.into())));
    let given = [
        ("db.password", "x"),
        ("user.phone", "555"),
        ("peer", "10.0.0.7"),
        ("os.version", "10.0.0.7"),
        ("a@b.org", "1"),
    ];
    let left = [
        ("db.password", "[secret]"),
        ("user.phone", "[personal]"),
        ("peer", "[ip]"),
        ("os.version", "10.0.0.7"),
        ("[email]", "1"),
    ];
    assert_eq!(scrub::attributes(map(given)), map(left));
}

#[test]
fn files_are_scrubbed_in_their_own_encoding() {
    let file = |content| scrub::file(content, 100).unwrap();
    let (text, masked) = ("\u{feff}to ada@example.com\r\n", "\u{feff}to ***************\r\n");
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide = |text: &str| text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
        assert_eq!(file(wide(text)), wide(masked));
    }
    assert_eq!(file(b"caf\xe9 ada@example.com".into()), b"caf\xe9 [email]");
    assert_eq!(file(b"\x01\0secret=abc\0\xff".into()), b"\x01\0secret=***\0\xff");
    let compressed = file(gzip(b"to ada@example.com"));
    assert_eq!(&*encoding::decode("gzip", &compressed, 100).unwrap(), b"to [email]");
}

#[test]
fn gzip_that_is_cut_short_is_scrubbed_and_gzip_past_the_limit_refused() {
    let mut compressed = gzip(b"to ada@example.com\n");
    assert!(scrub::file(compressed.clone(), 10).unwrap_err().to_string().contains("decompressed attachment"));
    compressed.truncate(compressed.len() - 6);
    let scrubbed = scrub::file(compressed, 100).unwrap();
    assert_eq!(&*encoding::decode("gzip", &scrubbed, 100).unwrap(), b"to [email]\n");
}

#[test]
fn a_secret_at_the_end_of_a_long_attribute_is_not_left_in_half() {
    let mut failure = inquest_ingest_engine::Failure::default();
    failure.add_attribute("query", &format!("{} ann.example@example.com", "x".repeat(1010)));
    assert!(failure.attributes["query"].ends_with("x [email]"));
}
