//! A connection that a test can cut, and another site on this machine.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A TCP proxy between the browser and the server, with which a test drops their connections.
pub struct Proxy {
    /// The address that it listens on, as `127.0.0.1:<port>`.
    pub host: String,
    /// The browser's open connections, or `None` while the proxy is disconnected.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Proxy {
    pub fn to(server_host: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            host: listener.local_addr().unwrap().to_string(),
            connections: Arc::new(Mutex::new(Some(Vec::new()))),
        };
        let connections = proxy.connections.clone();
        let server_host = server_host.to_owned();
        std::thread::spawn(move || {
            for browser in listener.incoming().flatten() {
                let mut connections = connections.lock().unwrap();
                let Some(open) = &mut *connections else {
                    continue;
                };
                let Ok(server) = TcpStream::connect(&server_host) else {
                    continue;
                };
                forward(&browser, &server);
                forward(&server, &browser);
                open.push(browser);
            }
        });
        proxy
    }

    pub fn disconnect(&self) {
        let open = self.connections.lock().unwrap().take();
        for stream in open.unwrap_or_default() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn reconnect(&self) {
        *self.connections.lock().unwrap() = Some(Vec::new());
    }
}

/// Copies one stream to another in the background, and closes the second when the first ends.
fn forward(from: &TcpStream, to: &TcpStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// Serves `page` as another site on this machine. Gives its address and its count of requests.
pub fn other_site(page: String) -> (String, Arc<Mutex<usize>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let visits = Arc::new(Mutex::new(0));
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let counted = visits.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            *counted.lock().unwrap() += 1;
            let page = page.clone();
            std::thread::spawn(move || {
                let _ = stream.read(&mut [0; 8192]);
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{page}",
                    page.len()
                )
            });
        }
    });
    (address, visits)
}
