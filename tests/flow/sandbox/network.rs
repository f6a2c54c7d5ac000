//! The sandbox's own loopback, and its proxy. The client is the real curl.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::{project, sandbox_with};
use crate::helpers::flow_with_env;
use crate::support::*;

/// A server on loopback, which answers `hello`. It plays a proxy too, with itself behind it.
pub struct Server {
    pub port: u16,
    /// The lines of all the requests that it has had.
    requests: Arc<Mutex<String>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::<Mutex<String>>::default();
        let seen = requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let mut is_tunnel_opening = false;
                for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                    *seen.lock().unwrap() += &format!("{line}\n");
                    is_tunnel_opening |= line.starts_with("CONNECT ");
                    if line.is_empty() && std::mem::take(&mut is_tunnel_opening) {
                        (&stream).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                    } else if line.is_empty() {
                        (&stream)
                            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")
                            .unwrap();
                        break;
                    }
                }
            }
        });
        Self { port, requests }
    }

    fn requests(&self) -> String {
        self.requests.lock().unwrap().clone()
    }
}

/// A workflow that asks for a port of this machine directly, through the proxy, and through a tunnel.
fn asking_three_ways(port: u16) -> String {
    format!(
        r#"
phases:
  direct: {{ run: 'curl -fsS http://127.0.0.1:{port}/direct' }}
  plain: {{ run: 'curl -fsS --noproxy "" http://127.0.0.1:{port}/plain' }}
  tunnel: {{ run: 'curl -fsS --noproxy "" --proxytunnel http://127.0.0.1:{port}/tunnel' }}
"#
    )
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_server_is_reached_only_once_it_is_listed_as_the_failure_says() {
    let project = project();
    project.real_tool("curl");
    let server = Server::start();
    let phases = asking_three_ways(server.port);
    let rule = format!(r#"network: ["127.0.0.1:{}"]"#, server.port);
    for network in ["", "network: all"] {
        let run = project.run(&(sandbox_with(&project, network) + &phases), 1);
        assert_eq!(statuses(&run), "direct=failed plain=failed tunnel=failed");
        assert_has(run["phases"]["plain"]["error"].as_str().unwrap(), &rule);
        assert_eq!(server.requests(), "");
    }
    let run = project.run(&(sandbox_with(&project, &rule) + &phases), 0);
    for way in ["direct", "plain", "tunnel"] {
        assert_eq!(run["phases"][way]["output"], "hello");
        assert_has(server.requests(), &format!("GET /{way} HTTP/1.1"));
    }
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn only_listed_hosts_go_through_the_users_own_proxy_whose_login_stays_outside() {
    let project = project();
    project.real_tool("curl");
    let proxy = Server::start();
    // These addresses are set aside for documentation, and only the test's proxy is asked for them.
    let phases = r#"
phases:
  listed: { run: 'curl -fsS http://203.0.113.1/; echo " $http_proxy"' }
  other: { run: 'curl -fsS http://203.0.113.2/', allow_failure: true }
"#;
    project.workflow(&(sandbox_with(&project, "network: 203.0.113.1") + phases));
    let address = format!("http://me:word@127.0.0.1:{}", proxy.port);
    let run = flow_with_env(&project, "HTTP_PROXY", &address, &["run", "--json"])
        .exits(0)
        .json();
    assert_has(
        &run["phases"]["listed"]["output"],
        "hello http://127.0.0.1:",
    );
    assert_eq!(run["phases"]["other"]["status"], "failed");
    assert_has(proxy.requests(), "CONNECT 203.0.113.1:80");
    assert_has(proxy.requests(), "Basic bWU6d29yZA==");
    assert!(!proxy.requests().contains("203.0.113.2"));

    let calls = project.flow(&["logs", "--json", "--phase", "other"]).json();
    let log = format!("{}/hosts", calls[0]["dir"].as_str().unwrap());
    assert_eq!(
        std::fs::read_to_string(log).unwrap(),
        "refused 203.0.113.2:80\n"
    );
}

#[test]
#[ignore = "needs bubblewrap and perl"]
fn sixteen_commands_listen_on_one_port_at_once() {
    let project = project();
    project.real_tool("perl");
    let listen = r#"$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:3000") or die; system "note listening; await go""#;
    project.program("serve", &format!("perl -MIO::Socket::INET -e '{listen}'"));
    let phases =
        "concurrency: { commands: 16 }\nphases: { a: { for_each: 'lists.range(16)', run: serve } }";
    project.workflow(&(sandbox_with(&project, "") + phases));
    let running = project.spawn(&["run"]);
    project.await_lines("listening", 16);
    project.sign("go");
    running.finish().exits(0);
}
