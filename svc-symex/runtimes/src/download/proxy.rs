//! An HTTP proxy on the loopback interface that limits a server's package managers to the allowed hosts.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, thread};

use url::{Position, Url};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// An allowed host, written `HOST` or `HOST:PORT`. Without a port, ports 80 and 443 are allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryHost {
    name: String,
    port: Option<u16>,
}

impl FromStr for RegistryHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // An unknown scheme stops the URL parser from dropping a default port.
        let url =
            Url::parse(&format!("listed://{}", text.split_once("://").map_or(text, |(_, rest)| rest))).ok();
        let url = url.filter(|url| !url.authority().contains(['@', '*']) && matches!(url.path(), "" | "/"));
        let host =
            url.and_then(|url| Some(Self { name: url.host_str()?.to_ascii_lowercase(), port: url.port() }));
        host.ok_or("give HOST or HOST:PORT, such as packages.example.com")
    }
}

impl fmt::Display for RegistryHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl RegistryHost {
    fn allows(&self, name: &str, port: u16) -> bool {
        name.eq_ignore_ascii_case(&self.name)
            && self.port.map_or([80, 443].contains(&port), |own| own == port)
    }
}

/// A running proxy. It stops accepting connections when dropped.
pub(super) struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    hosts: Vec<RegistryHost>,
    refused: OnceLock<String>,
    is_stopped: AtomicBool,
}

impl Proxy {
    pub(super) fn start(hosts: Vec<RegistryHost>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let shared = Arc::new(Shared { hosts, refused: OnceLock::new(), is_stopped: AtomicBool::new(false) });
        let proxy = Self { address: listener.local_addr()?, shared: shared.clone() };
        thread::Builder::new().name("download-proxy".into()).spawn(move || {
            for client in
                listener.incoming().take_while(|_| !shared.is_stopped.load(Ordering::SeqCst)).flatten()
            {
                if Arc::strong_count(&shared) < MAX_CONNECTIONS {
                    let shared = shared.clone();
                    // The package manager sees a broken connection, and retries or reports it.
                    let _ = thread::Builder::new().spawn(move || shared.serve(&client));
                }
            }
        })?;
        Ok(proxy)
    }

    pub(super) fn port(&self) -> u16 {
        self.address.port()
    }

    /// The first requested host that was not allowed.
    pub(super) fn refused(&self) -> Option<String> {
        self.shared.refused.get().cloned()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        // This wakes the thread that waits for connections.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    /// Serves one connection. It stays tied to the host of its first request, so later requests need no check.
    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(IDLE_TIMEOUT))?;
        let mut reader = BufReader::new(client);
        let lines = reader.by_ref().take(MAX_HEAD_BYTES).lines();
        let head: Vec<String> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (request, headers) = head.split_first().ok_or(io::ErrorKind::InvalidData)?;
        let [method, target, version] = request.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let is_tunnel = method == "CONNECT";
        let url = Url::parse(&if is_tunnel { format!("https://{target}") } else { target.to_owned() });
        let url = url.map_err(io::Error::other)?;
        let (name, port) =
            url.host_str().zip(url.port_or_known_default()).ok_or(io::ErrorKind::InvalidData)?;
        if !self.hosts.iter().any(|host| host.allows(name, port)) {
            self.refused.get_or_init(|| format!("{name}:{port}"));
            return client
                .write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
        let mut server = &TcpStream::connect(&*url.socket_addrs(|| None)?)?;
        server.set_read_timeout(Some(IDLE_TIMEOUT))?;
        if is_tunnel {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
        } else {
            let is_kept = |header: &&String| !regex!(r"(?i)^(proxy-[\w-]+|connection):").is_match(header);
            let headers: String =
                headers.iter().filter(is_kept).map(|header| format!("{header}\r\n")).collect();
            let path = &url[Position::BeforePath..Position::AfterQuery];
            server.write_all(
                format!("{method} {path} {version}\r\n{headers}Connection: close\r\n\r\n").as_bytes(),
            )?;
        }
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut reader, &mut { server }));
            let copied = io::copy(&mut server, &mut client);
            client.shutdown(Shutdown::Both).and(copied).map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_host_is_reached() {
        let [listed, other] = [(); 2].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        let [listed_address, other_address] =
            [&listed, &other].map(|it| it.local_addr().unwrap().to_string());
        let proxy = Proxy::start(vec![listed_address.parse().unwrap()]).unwrap();
        let ask = |request: String| {
            let mut connection = TcpStream::connect(proxy.address).unwrap();
            connection.write_all(format!("{request} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
            BufReader::new(connection).lines().next().unwrap().unwrap()
        };
        assert!(ask(format!("CONNECT {other_address}")).contains("403"));
        assert!(ask(format!("GET http://{listed_address}@{other_address}/")).contains("403"));
        assert!(ask(format!("CONNECT {listed_address}")).contains("200"));
        other.set_nonblocking(true).unwrap();
        assert!(listed.accept().is_ok() && other.accept().is_err());
        assert_eq!(proxy.refused(), Some(other_address));
    }

    #[test]
    fn a_host_has_no_path_user_or_wildcard() {
        for text in ["", "*.example.com", "me@example.com", "example.com/simple", "example.com:x"] {
            assert!(text.parse::<RegistryHost>().is_err(), "{text}");
        }
        let host: RegistryHost = "https://Example.com/".parse().unwrap();
        assert!(host.allows("example.com", 443) && !host.allows("example.com", 22));
    }
}
