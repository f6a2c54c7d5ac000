//! Sends requests itself, with a token.

use async_trait::async_trait;
use reqwest::Client;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, IF_NONE_MATCH};

use super::{Request, Response, Transport};
use crate::base::error::Error;
use crate::forge::{ForgeError, Result};
use crate::harness::client::new_http_client;

pub struct Http {
    /// It follows no redirect, which could take the token elsewhere.
    client: Client,
    /// The root of the API, with a slash at its end.
    root: String,
    token: String,
}

impl Http {
    pub fn new(root: String, token: String) -> Result<Self, Error> {
        let client = new_http_client(&root)
            .map_err(|error| Error::caused_by(format!("cannot connect to {root}"), error))?;
        Ok(Self {
            client,
            root,
            token,
        })
    }
}

fn cannot_reach(error: reqwest::Error) -> ForgeError {
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |error| error.source());
    ForgeError::unavailable(causes.last().unwrap_or(first))
}

#[async_trait(?Send)]
impl Transport for Http {
    async fn send(&self, request: &Request<'_>) -> Result<Response> {
        let mut login = HeaderValue::from_str(&format!("token {}", self.token))
            .map_err(ForgeError::unavailable)?;
        login.set_sensitive(true);
        let url = format!("{}{}", self.root, request.path);
        let mut builder = self.client.request(request.method.clone(), url);
        builder = builder.header(AUTHORIZATION, login);
        if let Some(version) = request.known_version {
            builder = builder.header(IF_NONE_MATCH, version);
        }
        if let Some(body) = request.body {
            builder = builder.header(CONTENT_TYPE, "application/json");
            builder = builder.body(body.to_string());
        }
        let response = builder.send().await.map_err(cannot_reach)?;
        let status = response.status().as_u16();
        let headers = response.headers().iter();
        let headers = headers
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
            .collect();
        let body = response.text().await.map_err(cannot_reach)?;
        Ok(Response {
            status,
            headers,
            // Gitea repeats a token that it refuses.
            body: body.replace(&self.token, "[token]"),
        })
    }
}
