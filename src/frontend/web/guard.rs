//! Decides who may talk to the server. Any page in the same browser can reach a local port, and so
//! can any local user.
//!
//! There is no cookie, because a browser sends one to every port of a host. The page keeps the token
//! in its origin's storage, and sends it in a header.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::routes::Refusal;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Every response has these.
const SECURITY_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    /// The secret in the address that `flow ui` prints.
    token: String,
}

impl Guard {
    pub fn new() -> Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::caused_by("cannot make a token", error))?;
        Ok(Self {
            token: bytes.map(|byte| format!("{byte:02x}")).concat(),
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// This compares hashes, so that the time which it takes says nothing about the token.
    fn is_token(&self, offered: &str) -> bool {
        Digest::of_bytes(offered.as_bytes()) == Digest::of_bytes(self.token.as_bytes())
    }

    /// The page's own files need no token, since they hold no data.
    fn authorize(&self, request: &Request) -> Result<(), Refusal> {
        check_host_and_origin(request)?;
        if !request.uri().path().starts_with("/api") || self.has_bearer_token(request) {
            return Ok(());
        }
        let message = "open the address that `flow ui` printed, with its token";
        Err(Refusal::new(StatusCode::UNAUTHORIZED, message))
    }

    fn has_bearer_token(&self, request: &Request) -> bool {
        let token = header(request, AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        token.is_some_and(|token| self.is_token(token.trim()))
    }
}

/// A header that is not text counts as present, with a value that matches nothing.
fn header(request: &Request, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or("?"))
}

fn refuse_foreign(what: &str) -> Refusal {
    let message = format!("a foreign {what} is refused");
    Refusal::new(StatusCode::FORBIDDEN, message)
}

fn check_host_and_origin(request: &Request) -> Result<(), Refusal> {
    // DNS rebinding cannot fake the host's name. Any port is allowed, so that `ssh -L` works.
    let host = header(request, HOST).unwrap_or_default();
    let (name, port) = host.split_once(':').unwrap_or((host, "80"));
    if !["127.0.0.1", "localhost"].contains(&name) || port.parse::<u16>().is_err() {
        return Err(refuse_foreign("Host"));
    }
    match header(request, ORIGIN) {
        Some(origin) if origin.strip_prefix("http://") != Some(host) => {
            Err(refuse_foreign("Origin"))
        }
        _ => Ok(()),
    }
}

/// The middleware in front of every route.
pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.authorize(&request) {
        Err(refusal) => refusal.into_response(),
        Ok(()) => next.run(request).await,
    };
    for (name, value) in SECURITY_HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
