//! Decides who may talk to the server. Any page in the same browser can reach a local port, and so
//! can any local user.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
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
    /// Browsers share cookies between ports, so each server's cookie has its port in its name.
    cookie_name: String,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::caused_by("cannot make a token", error))?;
        Ok(Self {
            token: bytes.map(|byte| format!("{byte:02x}")).concat(),
            cookie_name: format!("flow_{port}"),
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// This compares hashes, so that the time which it takes says nothing about the token.
    fn is_token(&self, offered: &str) -> bool {
        Digest::of_bytes(offered.as_bytes()) == Digest::of_bytes(self.token.as_bytes())
    }

    /// The page's own files need no token, since they hold no data. The API needs it as a bearer
    /// token or a cookie.
    fn authorize(&self, request: &Request) -> Result<(), Refusal> {
        check_host_and_origin(request)?;
        if !request.uri().path().starts_with("/api") || self.has_bearer_token(request) {
            return Ok(());
        }
        if !self.has_token_in_cookie(request) {
            let message = "open the address that `flow ui` printed, with its token";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        }
        check_is_from_own_page(request)
    }

    fn has_bearer_token(&self, request: &Request) -> bool {
        let token = header(request, AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        token.is_some_and(|token| self.is_token(token.trim()))
    }

    fn has_token_in_cookie(&self, request: &Request) -> bool {
        let lines = request.headers().get_all(COOKIE).iter();
        lines
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='))
            .any(|(name, value)| name == self.cookie_name && self.is_token(value))
    }

    fn has_token_in_address(&self, request: &Request) -> bool {
        let parameters = request.uri().query().unwrap_or_default().split('&');
        parameters
            .filter_map(|parameter| parameter.strip_prefix("token="))
            .any(|token| self.is_token(token))
    }

    fn cookie(&self) -> Option<HeaderValue> {
        let Self { cookie_name, token } = self;
        let cookie = format!("{cookie_name}={token}; Path=/api; HttpOnly; SameSite=Strict");
        HeaderValue::try_from(cookie).ok()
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

/// A page on another local port counts as the same site, so the browser gives its requests the
/// cookie too.
fn check_is_from_own_page(request: &Request) -> Result<(), Refusal> {
    let site = header(request, HeaderName::from_static("sec-fetch-site"));
    let is_own_page = site.is_none_or(|site| ["same-origin", "none"].contains(&site));
    // A request that changes something must name its origin, which has been checked already.
    let names_origin_if_needed =
        request.method() == Method::GET || header(request, ORIGIN).is_some();
    if is_own_page && names_origin_if_needed {
        Ok(())
    } else {
        Err(refuse_foreign("page"))
    }
}

/// The middleware in front of every route. A request with the token in its address is given the
/// cookie.
pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.authorize(&request) {
        Err(refusal) => refusal.into_response(),
        Ok(()) => {
            let gets_cookie = guard.has_token_in_address(&request);
            let mut response = next.run(request).await;
            if gets_cookie && let Some(cookie) = guard.cookie() {
                response.headers_mut().insert(SET_COOKIE, cookie);
            }
            response
        }
    };
    for (name, value) in SECURITY_HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
