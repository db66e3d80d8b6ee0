//! Which map belongs to which script.

use std::io::{Cursor, Write};

use inquest_mappings::{Mapping, MappingError, ZipFile, url::fit};
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

const ID: &str = "11111111-1111-1111-1111-111111111111";

/// Builds an artifact bundle. Each file has a URL, headers and content.
pub(crate) fn bundle(files: &[(&str, Value, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(b"SYSB\x02\0\0\0".to_vec()));
    let mut manifest = json!({});
    for (number, (url, headers, content)) in files.iter().enumerate() {
        manifest["files"][format!("files/{number}")] = json!({"url": url, "headers": headers});
        zip.start_file(format!("files/{number}"), SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.start_file("manifest.json", SimpleFileOptions::default()).unwrap();
    zip.write_all(manifest.to_string().as_bytes()).unwrap();
    zip.finish().unwrap().into_inner()
}

fn map_of(source: &str) -> String {
    json!({"version": 3, "sources": [source], "sourcesContent": [""], "names": [], "mappings": "AAAA"})
        .to_string()
}

#[test]
fn a_script_finds_its_map_by_reference_by_id_or_by_name() {
    let maps = ["a.ts", "b.ts", "c.ts", "d.ts", "e.ts", "f.ts", "style.css"].map(map_of);
    let zip = bundle(&[
        ("~/js/a.js", json!({}), "a()\n//# sourceMappingURL=../maps/first%20one.map?v=1"),
        ("~/maps/first%20one.map", json!({}), &maps[0]),
        ("~/b.js", json!({"Sourcemap": "second.map"}), "b()\n//# sourceMappingURL=wrong.map"),
        ("~/second.map", json!({}), &maps[1]),
        ("~/c.js", json!({"debug-id": ID}), "c()"),
        ("~/third.map", json!({"debug-id": ID}), &maps[2]),
        ("~/d.js", json!({}), "d()\n//# sourceMappingURL=https://maps.test/private/fourth.map"),
        ("~/fourth.map", json!({}), &maps[3]),
        ("~/e.js", json!({}), "e()"),
        ("~/e.js.map", json!({}), &format!(")]}}'\n{}", maps[4])),
        ("~/f.js.map", json!({}), &maps[5]),
        ("~/plain.js", json!({}), "g()"),
        ("~/style.css.map", json!({}), &maps[6]),
    ]);
    let (artifacts, _) = ZipFile::open(zip).unwrap().into_artifacts().unwrap();
    let mut pairs = Vec::from_iter(artifacts.map(|(_, file)| {
        let file = file.unwrap();
        let source = serde_json::from_slice::<Value>(&file.content).unwrap()["sources"][0].take();
        format!("{} {} {}", file.url, source.as_str().unwrap(), file.debug_id.is_some())
    }));
    pairs.sort();
    assert_eq!(
        pairs,
        [
            "~/b.js b.ts false",
            "~/c.js c.ts true",
            "~/d.js d.ts false",
            "~/e.js e.ts false",
            "~/f.js f.ts false",
            "~/js/a.js a.ts false"
        ]
    );
}

#[test]
fn a_web_url_matches_exactly_and_a_disk_path_by_suffix() {
    for (script, uploaded, fits) in [
        ("https://shop.test/static/main.js?v=2#top", "~/static/main.js", true),
        ("https://Shop.test/my%20app/main.js", "http://shop.test/my app/main.js", true),
        ("https://ads.test/main.js", "https://shop.test/main.js", false),
        ("https://ads.test/lib/main.js", "~/main.js", false),
        ("app:///main.js", "~/main.js", true),
        ("app:///index.android.bundle", "app:///index.android.bundle", true),
        ("C:\\shop\\dist\\main.js", "~/dist/main.js", true),
        ("file:///srv/shop/dist/main.js", "~/main.js", true),
        ("/srv/shop/admin/main.js", "~/public/main.js", false),
    ] {
        assert_eq!(fit(script, uploaded).is_some(), fits, "{script} {uploaded}");
    }
    assert!(fit("/srv/admin/index.js", "~/admin/index.js") > fit("/srv/admin/index.js", "~/index.js"));
}

#[test]
fn a_file_past_a_limit_or_of_another_kind_is_refused_with_the_cause() {
    let error = |text: &str| Mapping::convert(text.as_bytes()).err().unwrap().to_string();
    assert_eq!(error(r#"{"name": "shop", "version": "1.0"}"#), MappingError::NotAMapping.to_string());
    assert!(error(&map_of("a.ts")[..40]).starts_with("the source map is damaged or cut short: EOF"));
    assert!(error(&map_of("a.ts").replace("AAAA", "AAAA,AEAA")).contains("bad reference to source"));
    let many = map_of("a.ts").replace("AAAA", &",".repeat(inquest_mappings::MAX_SEGMENTS + 1));
    assert_eq!(error(&many), "the source map has more than 16777216 segments");

    let mut zip = ZipFile::open(bundle(&[("~/a.js", json!({}), &" ".repeat(2 << 20))])).unwrap();
    assert_eq!(
        zip.read("files/0", 1 << 20).unwrap_err().to_string(),
        "files/0 is larger than the limit of 1 MiB"
    );
}
