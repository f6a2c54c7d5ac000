//! The little HTTP that the proxy speaks: to a sandboxed program, and to the user's own proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Intercept;

use crate::model::Destination;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 200;

pub struct ProxyRequest {
    pub destination: Destination,
    /// The start of a plain HTTP request, as its server is to get it. None for `CONNECT`.
    pub head_for_server: Option<Vec<u8>>,
}

impl ProxyRequest {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request
            .parse(head)
            .ok()
            .filter(httparse::Status::is_complete)?;
        let (method, target) = (request.method?, request.path?);
        if method == "CONNECT" {
            return Some(Self {
                destination: Destination::parse(target, 443)?,
                head_for_server: None,
            });
        }
        let address = target.strip_prefix("http://")?;
        let (authority, path) = address.split_once('/').unwrap_or((address, ""));
        // The connection is closed after one request, or the client would send the next one here
        // too, whatever its host.
        let mut head = format!("{method} /{path} HTTP/1.1\r\nConnection: close\r\n").into_bytes();
        for header in request.headers {
            let name = header.name.to_ascii_lowercase();
            if name != "connection" && !name.starts_with("proxy-") {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        Some(Self {
            destination: Destination::parse(authority, 80)?,
            head_for_server: Some(head),
        })
    }
}

/// Reads the head of a request or a response, up to its empty line, the limit or the end.
pub fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut limited = stream.take(MAX_HEAD_BYTES);
    while limited.read_until(b'\n', &mut head)? > b"\r\n".len() {}
    Ok(head)
}

pub fn reply(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len();
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close");
    client.write_all(format!("{head}\r\n\r\n{text}").as_bytes())
}

pub fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("it has no address");
    for address in addresses {
        match TcpStream::connect_timeout(address, CONNECT_TIMEOUT) {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Plain HTTP is tunnelled too. Otherwise a later request on the same connection could ask the
/// user's proxy for any host.
pub fn tunnel_through(
    upstream: &Intercept,
    destination: &Destination,
) -> io::Result<BufReader<TcpStream>> {
    let uri = upstream.uri();
    let proxy = uri.authority().filter(|_| uri.scheme_str() == Some("http"));
    let proxy = proxy.and_then(|authority| Destination::parse(authority.as_str(), 80));
    let proxy = proxy.ok_or_else(|| io::Error::other("your proxy's address is not http://"))?;
    let addresses = (proxy.host.as_str(), proxy.port).to_socket_addrs()?;
    let mut stream = connect_to_any(&Vec::from_iter(addresses))?;
    let mut head =
        format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
    if let Some(login) = upstream.basic_auth() {
        head.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    stream.write_all(&head)?;

    let mut stream = BufReader::new(stream);
    let head = read_head(&mut stream)?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    match response.code {
        Some(200..300) => Ok(stream),
        Some(code) => Err(io::Error::other(format!("your proxy answered {code}"))),
        None => Err(io::Error::other("your proxy did not answer")),
    }
}
