//! A small HTTP server on loopback for Inquest to call, and an HTTP client to call Inquest.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc::{Receiver, channel},
};

pub struct Received {
    pub method: String,
    pub path: String,
    /// The headers, keyed by their lower-case names.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Listener {
    pub address: String,
    /// Receives each request after it has been answered.
    pub requests: Receiver<Received>,
}

impl Listener {
    /// Starts the server. `answer` returns the status, optionally followed by header lines, and the body.
    pub fn start(mut answer: impl FnMut(&Received) -> (&'static str, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let (address, (sender, requests)) =
            (listener.local_addr().expect("an address").to_string(), channel());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = read(&stream) else { continue };
                let (status, body) = answer(&request);
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
                if sender.send(request).is_err() {
                    return;
                }
            }
        });
        Self { address, requests }
    }
}

/// Returns a free loopback address, for a program that cannot report which port it chose.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| listener.local_addr())
        .expect("a free port")
        .to_string()
}

fn read(stream: &TcpStream) -> io::Result<Received> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path =
        head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidData)?.to_owned();
    let method = head[0].split(' ').next().unwrap_or_default().to_owned();
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Received { method, path, headers, body })
}

#[derive(Debug)]
pub struct HttpResponse {
    /// The HTTP status, or 0 if there was no response.
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// Sends a request with these extra arguments for `curl`.
pub fn curl(url: &str, args: &[&str]) -> HttpResponse {
    let mut curl = std::process::Command::new("curl");
    let output = curl.args(["-si", "--noproxy", "*", "-H", "Expect:"]).args(args).arg(url).output();
    let text = String::from_utf8_lossy(&output.expect("curl is installed").stdout).into_owned();
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_default();
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or(0);
    HttpResponse { status, head: head.to_owned(), body: body.to_owned() }
}
