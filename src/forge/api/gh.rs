//! Sends requests through `gh api`, so that flow never holds the user's GitHub token.

use std::process::{Output, Stdio};

use async_trait::async_trait;
use reqwest::Method;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{Request, Response, Transport};
use crate::base::text;
use crate::forge::{ForgeError, Result};

/// The exit code with which `gh` says that it has no login.
const NOT_LOGGED_IN: i32 = 4;

/// Without this flag, a newer `gh` refuses to print a coloured log. An older one does not know it.
const ALLOW_COLOURS: &str = "--allow-escape-sequences";

pub struct Gh {
    pub host: String,
}

impl Gh {
    async fn run(&self, request: &Request<'_>, flags: &[&str]) -> Result<Output> {
        let mut gh = Command::new("gh");
        gh.args(["api", "--include", "--hostname", &self.host]);
        gh.args(["--method", request.method.as_str()]).args(flags);
        if let Some(version) = request.known_version {
            gh.args(["--header", &format!("If-None-Match: {version}")]);
        }
        if request.body.is_some() {
            gh.args(["--input", "-"]);
        }
        // With either of these, gh would colour what it prints.
        gh.env_remove("GH_FORCE_TTY").env_remove("CLICOLOR_FORCE");
        gh.arg(request.path).process_group(0).kill_on_drop(true);
        gh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let cannot_run = |error| ForgeError::unavailable(format!("cannot run gh: {error}"));
        let mut child = gh.spawn().map_err(cannot_run)?;
        if let (Some(mut stdin), Some(body)) = (child.stdin.take(), request.body) {
            // If gh has stopped reading, its own message says why.
            let _ = stdin.write_all(body.to_string().as_bytes()).await;
        }
        child.wait_with_output().await.map_err(cannot_run)
    }
}

#[async_trait(?Send)]
impl Transport for Gh {
    async fn send(&self, request: &Request<'_>) -> Result<Response> {
        let mut output = self.run(request, &[]).await?;
        let wants_flag = String::from_utf8_lossy(&output.stderr).contains(ALLOW_COLOURS);
        if wants_flag && request.method == Method::GET {
            output = self.run(request, &[ALLOW_COLOURS]).await?;
        }
        // gh exits with 1 for any status but 2xx, so only its output tells whether there was one.
        parse(&String::from_utf8_lossy(&output.stdout)).ok_or_else(|| {
            let why = text::headline(&String::from_utf8_lossy(&output.stderr), 300);
            match output.status.code() {
                Some(NOT_LOGGED_IN) => ForgeError::Refused { status: 401, why },
                _ => ForgeError::unavailable(why),
            }
        })
    }
}

/// Reads the status line, the headers and the body that `--include` prints.
fn parse(printed: &str) -> Option<Response> {
    let (head, body) = printed.split_once("\n\r\n")?;
    let mut lines = head.lines();
    let status = lines.next()?.split(' ').nth(1)?.parse().ok()?;
    let headers = lines.filter_map(|line| line.split_once(':'));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    Some(Response {
        status,
        headers: headers.collect(),
        body: body.to_owned(),
    })
}
