//! Requests to a forge's JSON API: its errors, its paging, and conditional requests.

mod gh;
mod http;
mod response;
pub mod shared;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ForgeError, Result};
use crate::git::HostedRepo;
pub use gh::Gh;
pub use http::Http;
use response::Response;

const TIMEOUT: Duration = Duration::from_secs(120);
/// A list that is longer is an error, since a part of it could hide a red check or an objection.
const MAX_PAGES: usize = 200;

pub struct Request<'a> {
    method: Method,
    /// Relative to the root of the API, with its query.
    path: &'a str,
    body: Option<&'a Value>,
    /// The `ETag` of the answer that flow already has.
    known_version: Option<&'a str>,
}

/// Carries a request to the forge, with the user's login.
#[async_trait(?Send)]
pub trait Transport {
    async fn send(&self, request: &Request<'_>) -> Result<Response>;
}

pub struct Api {
    transport: Box<dyn Transport>,
    repo_path: String,
    /// The latest answer for each path that had an `ETag`.
    answers: RefCell<HashMap<String, Response>>,
}

/// Writes a name, such as a branch's, as a part of an address.
pub fn encode_path(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'/');
    utf8_percent_encode(name, ESCAPED).to_string()
}

impl Api {
    pub fn new(transport: impl Transport + 'static, repo: &HostedRepo) -> Self {
        Self {
            transport: Box::new(transport),
            repo_path: encode_path(&format!("repos/{}/{}", repo.owner, repo.name)),
            answers: RefCell::default(),
        }
    }

    /// The path of something in the repository.
    pub fn in_repo(&self, rest: &str) -> String {
        format!("{}{rest}", self.repo_path)
    }

    async fn exchange(&self, request: Request<'_>) -> Result<Response> {
        let answer = tokio::time::timeout(TIMEOUT, self.transport.send(&request)).await;
        let answer = answer.map_err(|_| ForgeError::unavailable("it did not answer in time"))?;
        answer?.into_success(request.path)
    }

    /// Also gives whether the forge said that the earlier answer still holds.
    async fn get_cached(&self, path: &str) -> Result<(Response, bool)> {
        let known = self.answers.borrow().get(path).cloned();
        let request = Request {
            method: Method::GET,
            path,
            body: None,
            known_version: known.as_ref().and_then(|known| known.header("etag")),
        };
        let response = self.exchange(request).await?;
        if let Some(known) = known.filter(|_| response.is_not_modified()) {
            return Ok((known, true));
        }
        if response.header("etag").is_some() {
            let mut answers = self.answers.borrow_mut();
            answers.insert(path.to_owned(), response.clone());
        }
        Ok((response, false))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get_cached(path).await?.0.json()
    }

    /// A text that may be large, and so is not cached.
    pub async fn get_text(&self, path: &str) -> Result<String> {
        let request = Request {
            method: Method::GET,
            path,
            body: None,
            known_version: None,
        };
        Ok(self.exchange(request).await?.body)
    }

    /// All pages of a list. `path` must have a query.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.list_within(path, |page: Vec<T>| page).await
    }

    /// As [`list`](Self::list), where each page is an object around its items.
    ///
    /// The pages are asked for by number, so that no `Link` can lead the login to another address.
    pub async fn list_within<Page: DeserializeOwned, T>(
        &self,
        path: &str,
        items_of: impl Fn(Page) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for number in 1..=MAX_PAGES {
            let (response, is_cached) = self.get_cached(&format!("{path}&page={number}")).await?;
            let page = items_of(response.json()?);
            let is_empty = page.is_empty();
            items.extend(page);
            // A page that is unchanged may since have got one after it.
            if is_empty || !(is_cached || response.has_more_than(items.len())) {
                return Ok(items);
            }
        }
        Err(ForgeError::unavailable(format!(
            "{path} has too many pages"
        )))
    }

    /// Makes a change, and reads the answer.
    pub async fn change<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let request = Request {
            method,
            path,
            body,
            known_version: None,
        };
        self.exchange(request).await?.json()
    }

    /// Makes a change whose answer holds nothing of use.
    pub async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<()> {
        let request = Request {
            method,
            path,
            body: body.as_ref(),
            known_version: None,
        };
        self.exchange(request).await.map(drop)
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<()> {
        self.send(Method::POST, path, Some(body)).await
    }
}
