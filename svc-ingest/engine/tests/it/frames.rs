//! Tests the names and images of a Sentry event's frames, and the bodies of Raven clients.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::ZlibEncoder};
use inquest_ingest_engine::{ReadError, encoding::decode_raven, sentry::read_event};
use inquest_stacktrace::Trace;
use serde_json::{Value, json};

use crate::{failure, trace};

fn read(platform: &str, frames: Value, images: Value) -> Trace {
    let exception = json!([{"type": "Error", "stacktrace": {"frames": frames}}]);
    let event = json!({"platform": platform, "exception": exception, "debug_meta": {"images": images}});
    trace(&failure(read_event(event.to_string().as_bytes()))).clone()
}

#[test]
fn a_dotnet_signature_gives_its_type_and_method() {
    for (signature, name) in [
        ("void Program.Main(string[] args)", "Program.Main"),
        ("TValue Cache<TKey, TValue>.Get(TKey key)", "Cache<TKey, TValue>.Get"),
        ("(int, string) Parser.Split(string text)", "Parser.Split"),
        ("static (int count, string name)[] Parser.All()", "Parser.All"),
        ("async Task<(int, string)> Cart.Total<T>((int, int) range)", "Cart.Total<T>"),
        ("System.Int32 Cart.Count()", "Cart.Count"),
        ("Dictionary<string, List<int>> Cart.Index(int id)+(int x) => { }", "Cart.Index"),
        ("async Task Program.<Main>$(string[] args)", "Program.<Main>$"),
        ("void <Main>$(string[] args)", "<Main>$"),
        ("new Cart(int id)", "Cart"),
        ("Shop.Cart.Total (System.Int32 id)", "Shop.Cart.Total"),
        ("Total", "Total"),
    ] {
        assert_eq!(read("csharp", json!([{"function": signature}]), json!([])).frames[0].function, name);
    }
}

#[test]
fn a_relative_address_counts_every_image() {
    let images = json!([
        {"type": "pe_dotnet", "code_file": "Shop.dll", "debug_id": "11111111-1111-1111-1111-111111111111-a1"},
        {"type": "elf", "code_file": "libtax.so", "image_addr": "0x5000", "debug_id": "22222222-2222-2222-2222-222222222222"},
        {"type": "wasm", "code_file": "cart.wasm", "debug_id": "33333333-3333-3333-3333-333333333333"},
    ]);
    let modes = ["rel:3", "rel:22222222-2222-2222-2222-222222222222", "rel:2", "rel:1", "rel:0"];
    let frames = modes.map(|mode| json!({"function": "f", "instruction_addr": "0x20", "addr_mode": mode}));
    let frames = read("csharp", json!(frames), images).frames;
    assert_eq!(
        Vec::from_iter(frames.iter().map(|frame| (frame.module.as_str(), frame.offset))),
        [
            ("Shop.dll", None),
            ("libtax.so", Some(32)),
            ("cart.wasm", Some(32)),
            ("libtax.so", Some(32)),
            ("", None)
        ]
    );
}

#[test]
fn the_ids_of_source_maps_and_proguard_mappings_become_modules() {
    let id = "11111111-1111-1111-1111-111111111111";
    let images = json!([
        {"type": "sourcemap", "code_file": "https://shop.test/main.js", "debug_id": id},
        {"type": "proguard", "uuid": id},
        {"type": "jvm", "debug_id": id},
    ]);
    let modules = read("java", json!([{"function": "a"}]), images).modules;
    assert_eq!(
        Vec::from_iter(modules.iter().map(|module| (module.path.as_str(), module.debug_id.as_str()))),
        [("https://shop.test/main.js", id), ("proguard", id)]
    );
}

#[test]
fn the_body_of_a_raven_client_is_unpacked_within_the_limit() {
    let zlib = |bytes: &[u8]| {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let event = br#"{"message": "the cache is cold"}"#;
    let wrapped = STANDARD.encode(zlib(event)).into_bytes().chunks(16).collect::<Vec<_>>().join(&b'\n');
    for body in [event.to_vec(), zlib(event), STANDARD.encode(event).into(), wrapped] {
        assert_eq!(decode_raven(&body, 100).unwrap(), &event[..]);
    }
    let bomb = STANDARD.encode(zlib(&[b' '; 1 << 20]));
    assert!(matches!(decode_raven(bomb.as_bytes(), 100), Err(ReadError::TooLarge { .. })));
}
