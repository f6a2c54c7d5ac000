//! `flow ui`: its server, and its page in real browsers.

mod api;
mod appearance;
mod network;
mod reviewing;
mod steering;
mod truth;
mod watching;

use serde_json::{Value, json};

use crate::browser::{Browser, client};
use crate::helpers::{detach, field_of_each, run_id};
use crate::support::*;
use crate::worth::priced_agent;
use network::{Proxy, other_site};

const REJECT: &str = "printf 'Mostly fine.\\n\\nIt logs the password.\\nVERDICT: NEEDS_CHANGES\\n'";

/// A running `flow ui`.
struct Server {
    process: Running,
    /// The address that it listens on, as `127.0.0.1:<port>`.
    host: String,
    token: String,
}

/// The status and JSON body of an answer from the server's API.
struct ApiResponse {
    status: u16,
    body: Value,
}

impl Server {
    fn start(project: &Project) -> Self {
        let process = project.spawn(&["ui", "--port", "0", "--no-open"]);
        wait_until("the server's address", || process.stdout().contains('\n'));
        let line = process.stdout();
        let (host, token) = line
            .trim_end()
            .strip_prefix("http://")
            .unwrap()
            .split_once("/?token=")
            .unwrap();
        Self {
            host: host.to_owned(),
            token: token.to_owned(),
            process,
        }
    }

    fn address(&self) -> String {
        format!("http://{}/?token={}", self.host, self.token)
    }

    /// The value of an `authorization` header that the server accepts.
    fn bearer(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Sends a request with only these headers: a POST if it has a body, and otherwise a GET.
    fn send(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> ureq::http::Response<ureq::Body> {
        let url = format!("http://{}{path}", self.host);
        let mut request = ureq::http::Request::builder().uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let Some(body) = body else {
            return client().run(request.body(()).unwrap()).unwrap();
        };
        let request = request
            .method("POST")
            .header("content-type", "application/json");
        client()
            .run(request.body(body.to_string()).unwrap())
            .unwrap()
    }

    fn status(&self, path: &str, headers: &[(&str, &str)], body: Option<&Value>) -> u16 {
        self.send(path, headers, body).status().as_u16()
    }

    /// Sends a request with the server's token.
    fn api(&self, path: &str, body: Option<&Value>) -> ApiResponse {
        let mut response = self.send(path, &[("authorization", &self.bearer())], body);
        ApiResponse {
            status: response.status().as_u16(),
            body: response.body_mut().read_json().unwrap_or_default(),
        }
    }
}

/// Kills the engine of the project's latest run.
fn crash(project: &Project) {
    signal(
        project.view()["pid"].as_i64().unwrap() as i32,
        libc::SIGKILL,
    );
    project.await_status("crashed");
}

/// A browser that has opened the address which a server printed.
pub struct Cockpit {
    browser: Browser,
    server: Server,
}

impl Cockpit {
    pub fn open(project: &Project) -> Self {
        Self::in_browser(project, Browser::open(project))
    }

    fn in_browser(project: &Project, browser: Browser) -> Self {
        let server = Server::start(project);
        browser.visit(&server.address()).sees("Every project");
        Self { browser, server }
    }

    /// Loads the page at `path` afresh.
    pub fn shows(&self, path: &str) -> &Browser {
        self.browser
            .visit(&format!("http://{}{path}", self.server.host))
    }
}

impl std::ops::Deref for Cockpit {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}
