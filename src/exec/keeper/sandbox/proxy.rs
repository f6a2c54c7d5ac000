//! The way out of a sandbox: an HTTP proxy that admits only the policy's hosts, and a plain
//! forwarder for each listed port of this machine. It reads no TLS.
//!
//! It runs on threads of the keeper, so it outlives the engine and ends with the call.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use indexmap::IndexSet;

use super::addresses::unlisted_private;
use super::handover::Listeners;
use super::http::{ProxyRequest, connect_to_any, read_head, reply, tunnel_through};
use crate::exec::keeper::CallDir;
use crate::model::{Destination, HostRule};

/// Each connection takes two threads and some descriptors, of which a process has few.
const MAX_CONNECTIONS: usize = 200;
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(20);
const MAX_LOGGED_HOSTS: usize = 1000;

/// The variables that lead a program to the proxy at `address`.
pub fn variables(address: SocketAddr) -> Vec<(&'static str, String)> {
    let names = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
    let mut variables = Vec::from(names.map(|name| (name, format!("http://{address}"))));
    // The program's own servers must be reached directly.
    variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".into())));
    // Node's own `fetch` ignores the proxy's variables unless it is told otherwise.
    variables.push(("NODE_USE_ENV_PROXY", "1".to_owned()));
    variables
}

pub struct Proxy(Arc<Gate>);

/// What all connections share.
struct Gate {
    rules: Vec<HostRule>,
    /// The user's own proxy, from the keeper's environment.
    upstream: Matcher,
    log_file: PathBuf,
    /// Each destination so far, with whether it was admitted.
    seen: Mutex<IndexSet<(Destination, bool)>>,
}

enum NotConnected {
    Refused(Destination),
    Failed(io::Error),
}

impl Proxy {
    /// `local` holds the destination of each of the listeners for local ports.
    pub fn start(
        rules: Vec<HostRule>,
        dir: &CallDir,
        listeners: Listeners,
        local: Vec<Destination>,
    ) -> Self {
        let gate = Arc::new(Gate {
            rules,
            upstream: Matcher::from_env(),
            log_file: dir.hosts(),
            seen: Mutex::default(),
        });
        accept_in_background(&gate, listeners.proxy, None);
        for (listener, destination) in listeners.local.into_iter().zip(local) {
            accept_in_background(&gate, listener, Some(destination));
        }
        Self(gate)
    }

    /// The destinations that were refused, in order.
    pub fn refused(&self) -> Vec<Destination> {
        let seen = self.0.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let refused = seen.iter().filter(|(_, is_admitted)| !is_admitted);
        refused
            .map(|(destination, _)| destination.clone())
            .collect()
    }
}

/// With a `fixed` destination, every connection goes there. Without, each must say where to go.
///
/// A thread that cannot be started drops its socket, so the program's connection fails.
fn accept_in_background(gate: &Arc<Gate>, listener: TcpListener, fixed: Option<Destination>) {
    let gate = gate.clone();
    let _ = thread::Builder::new().spawn(move || {
        // Each connection holds a copy, so the copies count the connections.
        let fixed = Arc::new(fixed);
        loop {
            let has_room = Arc::strong_count(&fixed) <= MAX_CONNECTIONS;
            let Some(Ok((client, _))) = has_room.then(|| listener.accept()) else {
                thread::sleep(PAUSE_WHEN_BUSY);
                continue;
            };
            let (gate, fixed) = (gate.clone(), fixed.clone());
            let _ = thread::Builder::new().spawn(move || match &*fixed {
                Some(destination) => gate.forward(client, destination),
                None => gate.serve_request(client),
            });
        }
    });
}

impl Gate {
    fn forward(&self, client: TcpStream, destination: &Destination) -> io::Result<()> {
        match self.connect(destination) {
            Ok(server) => relay(BufReader::new(client), server),
            Err(_) => Ok(()),
        }
    }

    fn serve_request(&self, client: TcpStream) -> io::Result<()> {
        let mut client = BufReader::new(client);
        let Some(request) = ProxyRequest::parse(&read_head(&mut client)?) else {
            return reply(
                client.get_ref(),
                "400 Bad Request",
                "This is not a request to a proxy.",
            );
        };
        let mut server = match self.connect(&request.destination) {
            Ok(server) => server,
            Err(NotConnected::Refused(destination)) => {
                let text = format!("flow's sandbox does not allow {destination}.");
                return reply(client.get_ref(), "403 Forbidden", &text);
            }
            Err(NotConnected::Failed(error)) => {
                let text = format!("Cannot reach {}: {error}", request.destination);
                return reply(client.get_ref(), "502 Bad Gateway", &text);
            }
        };
        match request.head_for_server {
            Some(head) => server.get_mut().write_all(&head)?,
            None => client.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
        }
        relay(client, server)
    }

    fn connect(&self, destination: &Destination) -> Result<BufReader<TcpStream>, NotConnected> {
        let connected = self.connect_if_admitted(destination);
        match &connected {
            Err(NotConnected::Refused(refused)) => self.log(refused, false),
            _ => self.log(destination, true),
        }
        connected
    }

    fn connect_if_admitted(
        &self,
        destination: &Destination,
    ) -> Result<BufReader<TcpStream>, NotConnected> {
        // A name that is not admitted is never looked up, since a lookup can carry data out too.
        if !self.rules.iter().any(|rule| rule.admits(destination)) {
            return Err(NotConnected::Refused(destination.clone()));
        }
        let resolved = (destination.host.as_str(), destination.port).to_socket_addrs();
        let resolved = resolved.map(Vec::from_iter);
        let mut addresses = resolved.iter().flatten();
        if let Some(private) = addresses.find_map(|it| unlisted_private(&self.rules, *it)) {
            return Err(NotConnected::Refused(private));
        }
        let connected = match self.upstream_for(destination) {
            // Behind a proxy, this machine may be unable to look up public names at all.
            Some(upstream) => tunnel_through(&upstream, destination),
            // The very addresses that were judged are used, since a second lookup could differ.
            None => resolved
                .and_then(|it| connect_to_any(&it))
                .map(BufReader::new),
        };
        connected.map_err(NotConnected::Failed)
    }

    fn upstream_for(&self, destination: &Destination) -> Option<Intercept> {
        if destination.to_rule().local_destination().is_some() {
            return None;
        }
        let scheme = if destination.port == 80 {
            "http"
        } else {
            "https"
        };
        self.upstream
            .intercept(&format!("{scheme}://{destination}").parse().ok()?)
    }

    /// The log is for a person to read afterwards, so a failure to write it stops nothing.
    fn log(&self, destination: &Destination, is_admitted: bool) {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.len() >= MAX_LOGGED_HOSTS || !seen.insert((destination.clone(), is_admitted)) {
            return;
        }
        let verdict = if is_admitted { "allowed" } else { "refused" };
        let file = File::options()
            .append(true)
            .create(true)
            .open(&self.log_file);
        let _ = file.and_then(|mut file| writeln!(file, "{verdict} {destination}"));
    }
}

/// Copies both ways until both have ended.
fn relay(client: BufReader<TcpStream>, server: BufReader<TcpStream>) -> io::Result<()> {
    let to_client = client.get_ref().try_clone()?;
    let to_server = server.get_ref().try_clone()?;
    let copy = |mut from: BufReader<TcpStream>, mut to: TcpStream| {
        let _ = to.set_nodelay(true);
        // After an error the other direction is ended too, or it could wait for ever.
        let _ = match io::copy(&mut from, &mut to) {
            Ok(_) => to.shutdown(Shutdown::Write),
            Err(_) => to.shutdown(Shutdown::Both),
        };
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(client, to_server))?;
        copy(server, to_client);
        Ok(())
    })
}
