//! Who may talk to the server. Any page in the same browser can reach a local port, and so can any local user.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::routes::Refusal;
use crate::digest::Digest;
use crate::error::{Error, Result};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    token: String,
    /// Browsers share cookies between ports, so each server names its own.
    cookie: String,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::new(format!("cannot make a token: {error}")))?;
        Ok(Self {
            token: bytes.map(|byte| format!("{byte:02x}")).concat(),
            cookie: format!("flow_{port}"),
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Hashes are compared, so that the time taken says nothing of the token.
    fn accepts(&self, offered: &str) -> bool {
        Digest::of_bytes(offered.as_bytes()) == Digest::of_bytes(self.token.as_bytes())
    }

    fn judge(&self, request: &Request) -> Result<(), Refusal> {
        let header = |name: HeaderName| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap_or("?"))
        };
        let foreign = |what: &str| {
            Err(Refusal(
                StatusCode::FORBIDDEN,
                format!("a foreign {what} is refused"),
            ))
        };
        // Any port will do, for the sake of `ssh -L`. It is the name that DNS rebinding cannot fake.
        let host = header(HOST).unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        if !["127.0.0.1", "localhost"].contains(&name) || port.parse::<u16>().is_err() {
            return foreign("Host");
        }
        let origin = header(ORIGIN);
        if origin.is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return foreign("Origin");
        }
        if !request.uri().path().starts_with("/api") {
            return Ok(());
        }
        if header(AUTHORIZATION)
            .and_then(|value| value.strip_prefix("Bearer "))
            .is_some_and(|token| self.accepts(token.trim()))
        {
            return Ok(());
        }
        let cookies = request
            .headers()
            .get_all(COOKIE)
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'));
        if !cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .any(|(name, value)| name == self.cookie && self.accepts(value))
        {
            return Err(Refusal(
                StatusCode::UNAUTHORIZED,
                "open the address that `flow ui` printed, with its token".to_owned(),
            ));
        }
        // A page on another local port is the same site, so the browser gives its requests the cookie too.
        let is_own = header(HeaderName::from_static("sec-fetch-site"))
            .is_none_or(|site| ["same-origin", "none"].contains(&site));
        if is_own && (request.method() == Method::GET || origin.is_some()) {
            Ok(())
        } else {
            foreign("page")
        }
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut offers = request
        .uri()
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.strip_prefix("token="));
    let has_token = offers.any(|token| guard.accepts(token));
    let (mut response, is_let_in) = match guard.judge(&request) {
        Ok(()) => (next.run(request).await, true),
        Err(refusal) => (refusal.into_response(), false),
    };
    let headers = response.headers_mut();
    headers.extend(HEADERS.map(|(name, value)| {
        (
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        )
    }));
    let cookie = HeaderValue::try_from(format!(
        "{}={}; Path=/api; HttpOnly; SameSite=Strict",
        guard.cookie, guard.token
    ));
    headers.extend(
        cookie
            .ok()
            .filter(|_| has_token && is_let_in)
            .map(|cookie| (SET_COOKIE, cookie)),
    );
    response
}
